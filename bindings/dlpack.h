// Tensors cross to and from the frameworks as DLPack capsules, without a copy.
#pragma once

#include <nanobind/nanobind.h>

#include "tensor/tensor.h"

namespace opdiff {

namespace nb = nanobind;

// The capsule keeps the tensor's memory alive.
nb::object to_capsule(const Tensor& tensor);
// Consumes the capsule. Throws Refusal for memory off the host or a dtype that opdiff lacks.
Tensor from_capsule(nb::handle capsule);

}  // namespace opdiff
