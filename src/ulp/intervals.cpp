#include "ulp/intervals.h"

#include <algorithm>
#include <cfloat>
#include <numbers>

#include "ulp/special_series.h"

namespace opdiff::screening {
namespace {

constexpr Interval kUnknown{-HUGE_VAL, HUGE_VAL};
constexpr Interval kNoNumber{NAN, NAN};
constexpr Interval kUndecided{0, 1};
constexpr double kRounding = 0x1p-52;
// glibc's manual lists at most 7 ulps for the functions that are used here.
constexpr double kLibraryError = 0x1p-48;
// Covers an underflow.
constexpr double kFaint = 0x1p-900;

Interval around(double x, double relative) {
  if (std::isinf(x)) return x > 0 ? Interval{DBL_MAX / 2, x} : Interval{x, -DBL_MAX / 2};
  const double margin = std::max(std::abs(x) * relative, kFaint);
  // An underflow keeps its sign.
  if (std::signbit(x)) return {x - margin, std::min(x + margin, 0.0)};
  return {std::max(x - margin, 0.0), x + margin};
}

// `error` is what the rounding took off, unless that has underflowed too.
Interval rounded(double x, double error) {
  return error == 0 && std::abs(x) > kFaint ? Interval{x, x} : around(x, kRounding);
}

Interval point_sum(double x, double y) {
  const double sum = x + y, part = sum - x;
  return sum == 0 ? Interval{0, 0} : rounded(sum, (x - (sum - part)) + (y - part));
}

Interval point_product(double x, double y) {
  return x == 0 || y == 0 ? Interval{0, 0} : rounded(x * y, std::fma(x, y, -(x * y)));
}

Interval point_quotient(double x, double y) {
  if (x == 0 || std::isinf(y)) return {0, 0};
  return rounded(x / y, std::abs(x) > kFaint ? std::fma(x / y, y, -x) : 1);
}

Interval point_root(double x) {
  const double root = std::sqrt(x);
  return x == 0 ? Interval{0, 0} : rounded(root, x > kFaint ? std::fma(root, root, -x) : 1);
}

Interval hull(Interval x, Interval y) { return {std::min(x.low, y.low), std::max(x.high, y.high)}; }

template <Interval (*kAt)(double, double)>
Interval over_corners(Interval x, Interval y) {
  const auto with = [&](double end) {
    return y.low == y.high ? kAt(end, y.low) : hull(kAt(end, y.low), kAt(end, y.high));
  };
  return x.low == x.high ? with(x.low) : hull(with(x.low), with(x.high));
}

template <class At>
Interval over_ends(Interval x, At at) {
  return x.low == x.high ? at(x.low) : hull(at(x.low), at(x.high));
}

// `root` is where the function is exactly 0.
Interval monotone(double (*f)(double), Interval x, double root = NAN) {
  return over_ends(x, [&](double at) {
    return at == root ? Interval{0, 0} : around(f(at), kLibraryError);
  });
}

// Of a function that is NaN below `edge`, and infinite there.
Interval logarithm(double (*f)(double), Interval x, double edge) {
  return x.high < edge ? kNoNumber : x.low > edge ? monotone(f, x, edge + 1) : kUnknown;
}

// Its slope is at most 1.
Interval wave(double (*f)(double), Interval x) {
  const double width = (x.high - x.low) * (1 + kLibraryError);
  if (!(width < 2)) return {-1, 1};
  const Interval start = around(f(x.low), kLibraryError);
  return {point_sum(start.low, -width).low, point_sum(start.high, width).high};
}

Interval truth(bool is) { return is ? Interval{1, 1} : Interval{0, 0}; }

Interval comparison(Primitive does, Interval x, Interval y, bool avoids_ties) {
  if (x.is_nan() || y.is_nan()) return truth(false);
  if (x.high < y.low) return truth(does == Primitive::less);
  if (x.low > y.high) return truth(false);
  if (avoids_ties) return kUndecided;
  if (does == Primitive::less) return x.low == y.high ? truth(false) : kUndecided;
  return x.low == y.high && x.high == y.low ? truth(true) : kUndecided;
}

// Of real arguments.
Interval arithmetic(Primitive does, Interval x, Interval y) {
  switch (does) {
    case Primitive::add:
      return {point_sum(x.low, y.low).low, point_sum(x.high, y.high).high};
    case Primitive::multiply:
      return over_corners<point_product>(x, y);
    case Primitive::divide:
      return y.low > 0 || y.high < 0 ? over_corners<point_quotient>(x, y) : kUnknown;
    case Primitive::negate:
      return {-x.high, -x.low};
    case Primitive::sqrt:
      return x.high < 0 ? kNoNumber : x.low < 0 ? kUnknown : over_ends(x, point_root);
    case Primitive::exp:
      return monotone(std::exp, x);
    case Primitive::expm1:
      return monotone(std::expm1, x, 0);
    case Primitive::log:
      return logarithm(std::log, x, 0);
    case Primitive::log1p:
      return logarithm(std::log1p, x, -1);
    case Primitive::sin:
      return wave(std::sin, x);
    case Primitive::cos:
      return wave(std::cos, x);
    case Primitive::atan:
      return monotone(std::atan, x, 0);
    case Primitive::erf:
      return monotone(std::erf, x, 0);
    case Primitive::erfc:
      return monotone(std::erfc, x);
    case Primitive::floor:
      return {std::floor(x.low), std::floor(x.high)};
    case Primitive::round:
      return {std::nearbyint(x.low), std::nearbyint(x.high)};
    default:
      return kUnknown;
  }
}

Interval step_over(Primitive does, Interval x, Interval y, bool avoids_ties) {
  if (does == Primitive::is_nan) return x.is_unknown() ? kUndecided : truth(x.is_nan());
  if (does == Primitive::less || does == Primitive::equal) {
    const bool is_open = (x.is_unknown() && !y.is_nan()) || (y.is_unknown() && !x.is_nan());
    return is_open ? kUndecided : comparison(does, x, y, avoids_ties);
  }
  if (x.is_real() && y.is_real()) return arithmetic(does, x, y);
  // An infinity can outweigh a NaN, as in hypot.
  return (x.is_nan() || y.is_nan()) && !x.is_unknown() && !y.is_unknown() ? kNoNumber : kUnknown;
}

// For x >= 4, by the recurrence and Stirling's series, to within 2^-44.
double log_gamma_derivative(int order, double x) {
  int sign = 0;
  if (order == 0) return lgamma_r(x, &sign);
  double skipped = 0;
  while (x < 32) {
    skipped += order == 1 ? -1 / x : 1 / (x * x);
    x += 1;
  }
  const double r = 1 / x, s = r * r;
  if (order == 2) {
    return skipped + r + s / 2 + r * s * (1.0 / 6 - s * (1.0 / 30 - s * (1.0 / 42 - s / 30)));
  }
  return skipped + std::log(x) - r / 2 -
         s * (1.0 / 12 - s * (1.0 / 120 - s * (1.0 / 252 - s / 240)));
}

Interval special_over(const FormulaStep& step, Interval x, bool is_alone) {
  if (!x.is_real()) return x.is_nan() ? kNoNumber : kUnknown;
  // Between its poles, the reflection of log gamma has no long runs.
  if (step.function == SpecialFunction::log_gamma && step.order <= 2 && x.low >= 4) {
    return over_ends(
        x, [&](double at) { return around(log_gamma_derivative(step.order, at), 0x1p-44); });
  }
  return is_alone ? special_interval(step, x) : kUnknown;
}

}  // namespace

IntervalEvaluator::IntervalEvaluator(const Formula& formula)
    : formula_(formula), values_(formula.steps.size()), known_(formula.steps.size()) {
  for (const FormulaStep& step : formula.steps) {
    const auto varies = [&](int argument) { return argument >= 0 && varies_[argument]; };
    varies_.push_back(step.does == Primitive::operand || varies(step.a) || varies(step.b) ||
                      varies(step.c));
  }
}

std::span<const Interval> IntervalEvaluator::evaluate(
    std::span<const std::vector<Interval>> operands, Shortcut shortcut) {
  operands_ = operands;
  shortcut_ = std::move(shortcut);
  for (size_t step = 0; step < known_.size(); ++step) {
    known_[step] = known_[step] && !varies_[step] && values_[step].size() >= operands[0].size();
  }
  return std::span(values_of(formula_.result)).first(operands[0].size());
}

const std::vector<Interval>& IntervalEvaluator::values_of(int place) {
  std::vector<Interval>& values = values_[place];
  if (known_[place]) return values;
  known_[place] = true;
  const FormulaStep& step = formula_.steps[place];
  values.resize(operands_[0].size());
  if (shortcut_ && shortcut_(place, values)) return values;
  if (step.does == Primitive::operand) {
    values = operands_[static_cast<size_t>(step.number)];
  } else if (step.does == Primitive::constant) {
    std::ranges::fill(values, Interval{step.number, step.number});
  } else if (step.does == Primitive::pi) {
    std::ranges::fill(values, around(std::numbers::pi, kRounding));
  } else if (step.does == Primitive::choose) {
    choose(step, values);
  } else {
    const auto &x = values_of(step.a), &y = step.b < 0 ? x : values_of(step.b);
    const bool avoids_ties = formula_.is_derivative && varies_[place];
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = step.does == Primitive::special ? special_over(step, x[i], values.size() == 1)
                                                  : step_over(step.does, x[i], y[i], avoids_ties);
    }
  }
  return values;
}

void IntervalEvaluator::choose(const FormulaStep& step, std::vector<Interval>& into) {
  const auto conditions = std::span(values_of(step.a)).first(into.size());
  // A branch that no position takes is not computed.
  const auto& first =
      std::ranges::any_of(conditions, &Interval::may_be_true) ? values_of(step.b) : into;
  const auto& second =
      std::ranges::any_of(conditions, &Interval::may_be_false) ? values_of(step.c) : into;
  for (size_t i = 0; i < into.size(); ++i) {
    const Interval x = first[i], y = second[i];
    into[i] = !conditions[i].may_be_false()  ? x
              : !conditions[i].may_be_true() ? y
              : x.is_nan() && y.is_nan()     ? kNoNumber
              : x.is_real() && y.is_real()   ? hull(x, y)
                                             : kUnknown;
  }
}

}  // namespace opdiff::screening
