#pragma once

#include <string_view>
#include <vector>

#include "tensor/tensor.h"

namespace opdiff {

struct BlockScreen {
  double excess;   // the largest |a - b| - relative * |b|, and at least 0
  double squares;  // the sum of b^2
  // False if a NaN, an infinity or an overflow was met, which makes the other two meaningless.
  bool finite;
};

// `count` packed float16, bfloat16, float32 or float64 numbers, at most 2 * kBlock. All but
// float64 are computed in float32.
BlockScreen screen_block(DType dtype, const std::byte* a, const std::byte* b, int64_t count,
                         double relative);

// The instruction set that the kernels use on this machine.
std::string_view simd_target();
// For tests: those that both this build and this CPU have, and a switch. 0 restores the choice.
std::vector<int64_t> simd_targets();
void force_simd_target(int64_t target);

}  // namespace opdiff
