// An element-wise function of reals, as steps that Arb and interval arithmetic can both bound.
#pragma once

#include <optional>
#include <vector>

#include "base/json.h"

namespace opdiff::screening {

// clang-format off
enum class Primitive : uint8_t {
  operand, constant, pi,
  add, multiply, divide, negate,
  sqrt, exp, expm1, log, log1p, sin, cos, atan, erf, erfc,
  special,
  floor, round,        // half to even
  less, equal, is_nan,  // 1 or 0
  choose,               // b where a is not 0, and else c
};
// clang-format on

// Each is for positive numbers alone.
enum class SpecialFunction : uint8_t {
  log_gamma,
  erfinv,   // up to 1
  erfcinv,  // up to 1
  erfcx,
  scaled_i0,        // I0(x) / e^x
  scaled_i1_ratio,  // 2 I1(x) / (x e^x)
};

struct FormulaStep {
  Primitive does;
  int a = -1, b = -1, c = -1;  // earlier steps
  double number = 0;           // of a constant; an operand's position
  SpecialFunction function = {};
  int order = 0;  // of the derivative that is taken of it
};

struct Formula {
  // An equal step is shared.
  int append(const FormulaStep& step);

  std::vector<FormulaStep> steps;
  int result = -1;
  // A comparison of equal numbers marks a kink, so it has no answer here.
  bool is_derivative = false;
};

// A step of a formula that is being written. Factors of 1 and terms of 0 are left out.
class Expression {
 public:
  Expression(double number) : number_(number) {}
  Expression(Formula& formula, int step);

  // Its step, which for a number is added now.
  int in(Formula& formula) const;
  Formula* formula() const { return formula_; }
  std::optional<double> number() const { return number_; }

 private:
  Formula* formula_ = nullptr;
  int step_ = -1;
  std::optional<double> number_;
};

// One argument at least must belong to a formula.
Expression applied(Primitive does, const Expression& a, const std::optional<Expression>& b = {},
                   const std::optional<Expression>& c = {});
Expression operator-(const Expression& x);
Expression operator+(const Expression& x, const Expression& y);
Expression operator-(const Expression& x, const Expression& y);
Expression operator*(const Expression& x, const Expression& y);
Expression operator/(const Expression& x, const Expression& y);
Expression special(SpecialFunction function, const Expression& x, int order = 0);
Expression pi_beside(const Expression& x);

// NaN where the formula itself is.
Formula derivative(Formula formula, int operand);

// From ExactAnswer::trace. Nothing if definitions.cpp lacks one of its operators.
std::optional<Formula> formula_from(const Json& trace);

}  // namespace opdiff::screening
