// The fast pass over two tensors. It reads each once and can only say "these surely agree";
// whatever it doubts goes to the exact scan in errors.h, so no verdict depends on the instruction
// set. Both tensors have the same shape and dtype, and any strides.
#pragma once

#include <optional>

#include "tensor/tensor.h"

namespace opdiff {

// |a - b| <= relative * |b| + of_rms * rms(b) + absolute
struct Bound {
  double relative = 0;
  double of_rms = 0;
  double absolute = 0;
};

// True only if every element is within the bound, NaN pairs with NaN, and an infinity with the
// same infinity. Empty tensors agree. For inexact dtypes.
bool surely_within(const Tensor& a, const Tensor& b, const Bound& bound);

// Any dtype. +0 differs from -0, and one NaN from another.
bool same_bits(const Tensor& a, const Tensor& b);

}  // namespace opdiff
