// Interval arithmetic in float64 over a formula. A sum, product, quotient or root that was rounded
// is moved outwards by an ulp, and a value of the C library's by at least 16.
#pragma once

#include <cmath>
#include <functional>
#include <span>

#include "ulp/formula.h"

namespace opdiff::screening {

// An infinite end means that there is no bound on that side. Two of them mean that nothing is
// known, not even that it is a number. NaNs mean that it surely is none.
struct Interval {
  double low;
  double high;

  bool is_nan() const { return std::isnan(low); }
  bool is_unknown() const { return low == -HUGE_VAL && high == HUGE_VAL; }
  bool is_real() const { return low < HUGE_VAL && high > -HUGE_VAL && !is_unknown(); }
  bool may_be_true() const { return low != 0 || high != 0; }
  bool may_be_false() const { return low <= 0 && high >= 0; }
};

class IntervalEvaluator {
 public:
  explicit IntervalEvaluator(const Formula& formula);

  // Steps whose values the caller has a quicker way to.
  using Shortcut = std::function<bool(int step, std::span<Interval> values)>;

  // Takes a list of intervals for each operand, and gives one for each of their positions. Of a
  // special function at many positions little is known, as the exact reference is no slower.
  std::span<const Interval> evaluate(std::span<const std::vector<Interval>> operands,
                                     Shortcut shortcut = {});
  // At the first position, for a step that the result needed.
  Interval of_step(int step) const { return values_[step][0]; }

 private:
  const std::vector<Interval>& values_of(int step);
  void choose(const FormulaStep& step, std::vector<Interval>& into);

  const Formula& formula_;
  std::span<const std::vector<Interval>> operands_;
  Shortcut shortcut_;
  std::vector<std::vector<Interval>> values_;
  std::vector<bool> known_;
  std::vector<bool> varies_;
};

}  // namespace opdiff::screening
