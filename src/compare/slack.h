#pragma once

#include "tensor/dtype.h"

namespace opdiff {

// The subject may be this many times as far from the exact result as the reference is.
inline constexpr double kSlack = 4;

// Half-precision kernels are expected to accumulate in float32.
double accumulator_epsilon(DType dtype);

}  // namespace opdiff
