#include "ulp/formula.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace opdiff::screening {
namespace {

// Nothing stands for a slope that is 0 everywhere.
using Slope = std::optional<Expression>;

Slope sum_of(const Slope& x, const Slope& y) { return x && y ? *x + *y : x ? x : y; }

Slope scaled(const Slope& slope, const Expression& factor) {
  return slope ? Slope(*slope * factor) : std::nullopt;
}

Slope slope_at(Formula& formula, int place, int by, const std::vector<Slope>& slopes) {
  using enum Primitive;
  const FormulaStep step = formula.steps[place];
  if (step.does == operand && step.number == by)
    return Expression(formula, Expression(1).in(formula));
  if (!std::isfinite(step.number)) return Expression(formula, Expression(NAN).in(formula));
  const auto slope_of = [&](int argument) { return argument < 0 ? Slope() : slopes[argument]; };
  const Slope da = slope_of(step.a), db = slope_of(step.b), dc = slope_of(step.c);
  if (!da && !db && !dc) return {};
  const Expression y(formula, place), a(formula, step.a), b(formula, std::max(step.b, 0));
  const auto bell = [&] { return 2 / applied(sqrt, pi_beside(a)) * applied(exp, -(a * a)); };
  switch (step.does) {
    case add:
      return sum_of(da, db);
    case multiply:
      return sum_of(scaled(da, b), scaled(db, a));
    case divide:
      return sum_of(da, scaled(db, -y)).value_or(0) / b;
    case negate:
      return -da.value_or(0);
    case sqrt:
      return da.value_or(0) / (2 * y);
    case exp:
    case expm1:
      return scaled(da, applied(exp, a));
    case log:
      return da.value_or(0) / a;
    case log1p:
      return da.value_or(0) / (1 + a);
    case sin:
      return scaled(da, applied(cos, a));
    case cos:
      return scaled(da, -applied(sin, a));
    case atan:
      return da.value_or(0) / (1 + a * a);
    case erf:
      return scaled(da, bell());
    case erfc:
      return scaled(da, -bell());
    case Primitive::special:
      return scaled(da, screening::special(step.function, a, step.order + 1));
    case choose:
      return db || dc ? Slope(applied(choose, a, db.value_or(0), dc.value_or(0))) : Slope();
    default:
      return {};
  }
}

// Of finite operands.
bool may_make_nan(const FormulaStep& step) {
  using enum Primitive;
  return step.does == divide || step.does == sqrt || step.does == log || step.does == log1p ||
         step.does == Primitive::special || std::isnan(step.number);
}

}  // namespace

int Formula::append(const FormulaStep& step) {
  const auto found = std::ranges::find_if(steps, [&](const FormulaStep& other) {
    return other.does == step.does && other.a == step.a && other.b == step.b && other.c == step.c &&
           other.function == step.function && other.order == step.order &&
           std::bit_cast<uint64_t>(other.number) == std::bit_cast<uint64_t>(step.number);
  });
  const auto place = static_cast<int>(found - steps.begin());
  if (found == steps.end()) steps.push_back(step);
  return place;
}

Expression::Expression(Formula& formula, int step) : formula_(&formula), step_(step) {
  if (formula.steps[step].does == Primitive::constant) number_ = formula.steps[step].number;
}

int Expression::in(Formula& formula) const {
  return number_ ? formula.append({Primitive::constant, -1, -1, -1, *number_}) : step_;
}

Expression applied(Primitive does, const Expression& a, const std::optional<Expression>& b,
                   const std::optional<Expression>& c) {
  Formula* formula = a.formula();
  if (formula == nullptr && b) formula = b->formula();
  if (formula == nullptr && c) formula = c->formula();
  if (formula == nullptr) throw std::logic_error("a step belongs to no formula");
  return {*formula, formula->append({does, a.in(*formula), b ? b->in(*formula) : -1,
                                     c ? c->in(*formula) : -1})};
}

Expression operator-(const Expression& x) {
  const std::optional<double> number = x.number();
  if (!number) return applied(Primitive::negate, x);
  const Expression negative = -*number;
  return x.formula() == nullptr ? negative : Expression(*x.formula(), negative.in(*x.formula()));
}

Expression operator+(const Expression& x, const Expression& y) {
  return y.number() == 0 && x.formula() != nullptr ? x : applied(Primitive::add, x, y);
}

Expression operator-(const Expression& x, const Expression& y) { return x + -y; }

Expression operator*(const Expression& x, const Expression& y) {
  if (y.number() == 1 && x.formula() != nullptr) return x;
  return x.number() == 1 && y.formula() != nullptr ? y : applied(Primitive::multiply, x, y);
}

Expression operator/(const Expression& x, const Expression& y) {
  return y.number() == 1 && x.formula() != nullptr ? x : applied(Primitive::divide, x, y);
}

Expression special(SpecialFunction function, const Expression& x, int order) {
  Formula& formula = *x.formula();
  return {formula, formula.append({Primitive::special, x.in(formula), -1, -1, 0, function, order})};
}

Expression pi_beside(const Expression& x) {
  return {*x.formula(), x.formula()->append({Primitive::pi})};
}

Formula derivative(Formula formula, int operand) {
  const bool guarded = std::ranges::any_of(formula.steps, may_make_nan);
  std::vector<Slope> slopes;
  for (int place = 0; place <= formula.result; ++place) {
    slopes.push_back(slope_at(formula, place, operand, slopes));
  }
  Expression slope = slopes.back().value_or(0);
  if (guarded) {
    const Expression undefined = applied(Primitive::is_nan, {formula, formula.result});
    slope = applied(Primitive::choose, undefined, NAN, slope);
  }
  formula.result = slope.in(formula);
  formula.is_derivative = true;
  return formula;
}

}  // namespace opdiff::screening
