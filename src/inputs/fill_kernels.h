// The vector kernels behind fill_range. Each writes numbers [first, first + count) of a stream;
// count is at most kBlock, and the range does not straddle a multiple of 2^32.
#pragma once

#include "inputs/fill.h"

namespace opdiff {

// A word, read as a signed fraction s in [-1, 1], gives clamp(s * radius + middle, low, high).
// With either_sign, the word's lowest bit flips the sign.
struct RealRange {
  double middle;
  double radius;
  double low;
  double high;
  bool either_sign;
};

// low + floor(fraction * span), in wrapping arithmetic. A span of 0 stands for 2^64.
struct WholeRange {
  uint64_t low;
  uint64_t span;
  bool either_sign;
};

void fill_float32(const RealRange& range, Key key, int64_t first, int64_t count, float* out);
void fill_float64(const RealRange& range, Key key, int64_t first, int64_t count, double* out);
// The float32 values, rounded to the nearest.
void fill_minifloat(DType dtype, const RealRange& range, Key key, int64_t first, int64_t count,
                    std::byte* out);
void fill_integers(int bytes, const WholeRange& range, Key key, int64_t first, int64_t count,
                   std::byte* out);

}  // namespace opdiff
