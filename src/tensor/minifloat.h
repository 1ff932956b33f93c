// Floats of 16 bits and fewer, converted with integer operations so that every machine agrees.
#pragma once

#include <cstdint>

#include "tensor/dtype.h"

namespace opdiff {

struct MiniFloat {
  int exponent_bits;
  int mantissa_bits;
  bool has_infinity;

  constexpr int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  constexpr int sign_shift() const { return exponent_bits + mantissa_bits; }
};

// For float16, bfloat16, float8_e4m3fn and float8_e5m2.
constexpr MiniFloat minifloat(DType dtype) {
  if (dtype == DType::float16) return {5, 10, true};
  if (dtype == DType::bfloat16) return {8, 7, true};
  return dtype == DType::float8_e5m2 ? MiniFloat{5, 2, true} : MiniFloat{4, 3, false};
}

// The value of every bit pattern of a real dtype of one or two bytes.
const float* minifloat_values(DType dtype);
// Rounds to the nearest, ties to even. Too large gives infinity, or NaN where there is none.
uint16_t encode_minifloat(DType dtype, double value);

}  // namespace opdiff
