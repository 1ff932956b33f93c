// A polynomial for a formula over evenly spaced inputs, with a bound that Arb has proven.
#pragma once

#include <array>

#include "ulp/intervals.h"

namespace opdiff::screening {

// For a whole k within the reach, the value at `centre + k step` is within `radius` of
//
//   (lead[0] + k lead[1]) + (rest[0] + k (rest[1] + k (rest[2] + ...)))
//
// with both brackets computed in float64. The first is exact, as its numbers share a coarse grid.
// So a result's small difference from a nearly straight function keeps all its digits.
//
// The radius is the sum of Lagrange's remainder, from the next coefficient over the whole stretch;
// the terms that were dropped; the coefficients' own errors; and (2j + 4) 2^-53 of term j of the
// rest, which covers Horner's rule without fused steps and the subtraction of the lead from a
// result.
struct TaylorModel {
  static constexpr int kTerms = 13;

  std::array<double, 2> lead = {};
  std::array<double, kTerms> rest = {};
  int terms = 1;
  double radius = 0;
};

struct EvenStretch {
  double centre;
  double step;
  double reach;  // the largest |k|; like the step, a power of two
};

// `bounds` has just been evaluated over the stretch, and decides the branches. Nothing if it
// cannot, or if the remainder is above 2^-60 of the value or of `least_size`.
std::optional<TaylorModel> taylor_model(const Formula& formula, const IntervalEvaluator& bounds,
                                        const EvenStretch& stretch, double least_size);

}  // namespace opdiff::screening
