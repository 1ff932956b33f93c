#pragma once

#include "tensor/dtype.h"

namespace opdiff {

// How a tensor's values are drawn: uniformly from [low, high], cut to what the dtype holds.
// Each part of a complex number is drawn on its own.
struct Recipe {
  double low = -1;
  double high = 1;
  bool either_sign = false;  // the range is for the magnitude
  bool whole = false;        // whole numbers, even in a floating-point dtype
};

// Floats are of order 1. Integers stay small, so that products and sums rarely overflow.
constexpr Recipe default_recipe(DType dtype) {
  return is_inexact(dtype) ? Recipe{-1, 1} : Recipe{-100, 100};
}

}  // namespace opdiff
