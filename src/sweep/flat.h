// Contiguous tensors of one axis. A list of them has one length.
#pragma once

#include <span>

#include "tensor/tensor.h"

namespace opdiff {

// The elements at these indices.
Tensor gathered(const Tensor& flat, std::span<const int64_t> indices);
std::vector<Tensor> gathered(std::span<const Tensor> flat, std::span<const int64_t> indices);
// Views.
Tensor sliced(const Tensor& flat, int64_t first, int64_t count);
std::vector<Tensor> sliced(std::span<const Tensor> flat, int64_t first, int64_t count);
// Repeated from the start up to `length`.
std::vector<Tensor> cycled(std::span<const Tensor> flat, int64_t length);
// One input of the operands, as numbers.
std::vector<double> input_at(std::span<const Tensor> operands, int64_t index);

}  // namespace opdiff
