// Tensors cross to and from the frameworks as DLPack capsules, without a copy.
#pragma once

#include <nanobind/nanobind.h>

#include "tensor/tensor.h"

namespace opdiff {

namespace nb = nanobind;

// The capsule keeps the tensor's memory alive.
nb::object to_capsule(const Tensor& tensor);
// What `Framework.wrap` takes: a capsule, or for a view (storage's capsule, shape, strides,
// offset), so that the framework makes the view itself.
nb::object to_operand(const Tensor& tensor);
// Consumes the capsule. Throws Refusal for memory off the host or a dtype that opdiff lacks.
Tensor from_capsule(nb::handle capsule);

}  // namespace opdiff
