// The exact reference's element-wise operators once more, as formulas. None may cancel or overflow
// on the way where its value does not, or its bounds would be too wide to screen anything.
#include <cmath>
#include <string>

#include "tensor/access.h"
#include "ulp/formula.h"

namespace opdiff::screening {
namespace {

using X = const Expression&;

// Bounds the memory of their intervals.
constexpr size_t kMostSteps = 400;

struct NoFormula {};

Expression sqrt(X x) { return applied(Primitive::sqrt, x); }
Expression exp(X x) { return applied(Primitive::exp, x); }
Expression expm1(X x) { return applied(Primitive::expm1, x); }
Expression log(X x) { return applied(Primitive::log, x); }
Expression log1p(X x) { return applied(Primitive::log1p, x); }
Expression sin(X x) { return applied(Primitive::sin, x); }
Expression cos(X x) { return applied(Primitive::cos, x); }
Expression atan(X x) { return applied(Primitive::atan, x); }
Expression erf(X x) { return applied(Primitive::erf, x); }
Expression erfc(X x) { return applied(Primitive::erfc, x); }
Expression floor(X x) { return applied(Primitive::floor, x); }
Expression round(X x) { return applied(Primitive::round, x); }
Expression is_nan(X x) { return applied(Primitive::is_nan, x); }
Expression operator<(X x, X y) { return applied(Primitive::less, x, y); }
Expression operator>(X x, X y) { return y < x; }
Expression equal(X x, X y) { return applied(Primitive::equal, x, y); }
Expression where(X condition, X x, X y) { return applied(Primitive::choose, condition, x, y); }
Expression at_most(X x, X y) { return where(x < y, 1, equal(x, y)); }
// A number as a step, so that what is made of it is bounded and not rounded.
Expression beside(X x, X number) { return {*x.formula(), number.in(*x.formula())}; }

Expression abs(X x) { return where(x < 0, -x, x); }
Expression sign(X x) { return where(x<0, -1, x> 0); }
Expression ceil(X x) { return -floor(-x); }
Expression trunc(X x) { return where(x < 0, ceil(x), floor(x)); }
Expression odd(Expression (*f)(X), X x) { return where(x < 0, -f(-x), f(x)); }
Expression maximum(X x, X y) { return where(is_nan(x), x, where(x > y, x, y)); }
Expression minimum(X x, X y) { return where(is_nan(x), x, where(x < y, x, y)); }
Expression saturated(X x, X low, X high) {
  return where(at_most(x, low), low, where(at_most(high, x), high, x));
}
// (-1)^n
Expression parity(X n) { return 1 - 2 * (n - 2 * floor(n / 2)); }

Expression power(X x, X y) {
  const double n = y.number().value_or(NAN);
  if (n == 0) return beside(x, 1);
  if (n == 0.5) return sqrt(x);
  if (n < 0 && n >= -8) return 1 / power(x, beside(x, -n));
  if (n > 0 && n <= 8 && n == std::floor(n)) return x * power(x, beside(x, n - 1));
  const Expression size = exp(y * log(abs(x)));
  const Expression value = where(x < 0, where(equal(floor(y), y), parity(y) * size, NAN), size);
  return where(equal(x, 1), 1, where(equal(y, 0), 1, value));
}

Expression sigmoid(X x) { return where(x < 0, exp(x) / (1 + exp(x)), 1 / (1 + exp(-x))); }
Expression softplus(X x) { return where(x < 0, log1p(exp(x)), x + log1p(exp(-x))); }
Expression tanh(X x) {
  return odd([](X t) { return -expm1(-2 * t) / (2 + expm1(-2 * t)); }, x);
}
Expression ndtr(X x) { return erfc(-x / sqrt(beside(x, 2))) / 2; }
Expression hard_sigmoid(X x) { return saturated(x + 3, 0, 6) / 6; }
Expression elu(X x, X alpha, X scale, X rate) {
  return scale * where(x > 0, x, alpha * expm1(rate * x));
}
Expression logit(X x) {
  return where(abs(x - 0.5) < 0.25, log1p((2 * x - 1) / (1 - x)), log(x / (1 - x)));
}

// Near 0, by Lambert's continued fraction, of which less than 2^-130 is left out.
Expression tanh_shrink(X x) {
  Expression tail = beside(x, 0);
  for (int k = 13; k >= 3; k -= 2) tail = x * x / (k + tail);
  return where(abs(x) < 0x1p-9, x * tail / (1 + tail), x - tanh(x));
}

// The whole turns are taken off before pi multiplies. Near 0, less than 2^-130 is left out.
Expression sinc(X x) {
  const Expression angle = pi_beside(x) * x;
  Expression near = beside(x, 1);
  for (int k = 12; k >= 2; k -= 2) near = 1 - angle * angle / (k * (k + 1)) * near;
  const Expression sine = parity(round(x)) * sin(pi_beside(x) * (x - round(x)));
  return where(abs(x) < 0x1p-9, near, sine / angle);
}

Expression log_gamma(X x) {
  const Expression pi = pi_beside(x), rest = x - round(x);
  const Expression reflected =
      log(pi / sin(pi * abs(rest))) - special(SpecialFunction::log_gamma, 1 - x);
  return where(x > 0, special(SpecialFunction::log_gamma, x), where(rest, reflected, INFINITY));
}

Expression digamma(X x) {
  const Expression pi = pi_beside(x), rest = x - round(x);
  const Expression reflected =
      special(SpecialFunction::log_gamma, 1 - x, 1) - pi * cos(pi * rest) / sin(pi * rest);
  return where(x > 0, special(SpecialFunction::log_gamma, x, 1),
               where(rest, reflected, where(x, NAN, -1 / x)));
}

Expression erfinv(X x) {
  return odd([](X t) { return where(t > 1, NAN, special(SpecialFunction::erfinv, t)); }, x);
}

Expression ndtri(X p) {
  const Expression low = where(p < 0, NAN, -special(SpecialFunction::erfcinv, 2 * p));
  return sqrt(beside(p, 2)) * where(p < 0.5, low, erfinv(2 * p - 1));
}

Expression erfcx(X x) {
  return where(x < 0, exp(x * x) * erfc(x), special(SpecialFunction::erfcx, x));
}

Expression log_ndtr(X x) {
  const Expression scaled = special(SpecialFunction::erfcx, -x / sqrt(beside(x, 2)));
  return where(x < 0, log(scaled / 2) - x * x / 2, log1p(-ndtr(-x)));
}

Expression i0e(X x) { return special(SpecialFunction::scaled_i0, abs(x)); }
Expression i1e(X x) { return x / 2 * special(SpecialFunction::scaled_i1_ratio, abs(x)); }
// Far out, a product's slope would have infinite terms of both signs.
template <Expression (*kScaled)(X)>
Expression unscaled(X x) {
  return where(x > 64, exp(x + log(kScaled(x))), exp(x) * kScaled(x));
}
Expression i0(X x) { return unscaled<i0e>(abs(x)); }
Expression i1(X x) { return odd(unscaled<i1e>, x); }

// An operator's arguments: each an earlier step, a number, a text or None.
class Given {
 public:
  Given(const Json& arguments, Formula& formula, const std::vector<Expression>& values,
        const std::vector<DType>& dtypes, DType result)
      : result(result),
        arguments_(arguments),
        formula_(formula),
        values_(values),
        dtypes_(dtypes) {}

  bool has(size_t i) const { return i < arguments_.size() && !arguments_[i].is_null(); }
  bool is(size_t i, std::string_view text) const { return has(i) && arguments_[i] == text; }

  Expression operator[](size_t i) const {
    if (is_step(i)) return values_.at(arguments_[i].at("step"));
    if (!has(i) || !arguments_[i].contains("number")) throw NoFormula();
    return number(std::stod(arguments_[i].at("number").get<std::string>()));
  }
  Expression number(double x) const { return {formula_, Expression(x).in(formula_)}; }

  // As a cast gives it.
  Expression as(size_t i, DType dtype) const {
    if (const auto x = (*this)[i].number()) return number(round_to(dtype, *x));
    const DTypeInfo &from = info(dtype_of(i)), &to = info(dtype);
    const bool holds_all = to.highest >= from.highest && to.lowest <= from.lowest &&
                           (from.category == Category::boolean || to.epsilon <= from.epsilon);
    if (!holds_all) throw NoFormula();
    return (*this)[i];
  }
  // One of the first two, in the dtype in which they are compared.
  Expression compared(size_t i) const {
    const DType dtype = dtype_of((*this)[0].number() ? 1 : 0);
    if (!is_inexact(dtype)) throw NoFormula();
    return as(i, dtype);
  }

  DType result;

 private:
  bool is_step(size_t i) const { return has(i) && arguments_[i].contains("step"); }
  DType dtype_of(size_t i) const {
    if (!is_step(i)) throw NoFormula();
    return dtypes_.at(arguments_[i].at("step"));
  }

  const Json& arguments_;
  Formula& formula_;
  const std::vector<Expression>& values_;
  const std::vector<DType>& dtypes_;
};

using A = const Given&;

struct FormulaRow {
  std::string_view names;
  Expression (*write)(A);
};

template <Expression (*kFunction)(X)>
Expression of_one(A a) {
  return kFunction(a[0]);
}

Expression only_if(bool plain, X value) { return plain ? value : throw NoFormula(); }

Expression clamped(A a) {
  const Expression raised = a.has(1) ? maximum(a[0], a[1]) : a[0];
  return a.has(2) ? minimum(raised, a[2]) : raised;
}

Expression gelu(A a) {
  const Expression x = a[0];
  if (!a.is(1, "tanh")) return x * ndtr(x);
  return x * sigmoid(sqrt(8 / pi_beside(x)) * (x + 44715 / a.number(1e6) * x * x * x));
}

Expression selu(A a) {
  const Expression alpha = (16732632423543772.0 + 848170429916717 / a.number(1e15)) / 1e16;
  const Expression scale = (10507009873554804.0 + 934193349852946 / a.number(1e15)) / 1e16;
  return elu(a[0], alpha, scale, 1);
}

Expression arctangent(A a) {
  const Expression y = a[0], x = a[1], pi = pi_beside(x);
  // On the axes a quotient has no bound, and the reference is asked about the signs of zeros.
  return where(x < 0, atan(y / x) + pi * (y / abs(y)), atan(y / x));
}

// Their results are real.
constexpr FormulaRow kArithmetic[] = {
    {"add", [](A a) { return a[0] + a[2] * a[1]; }},
    {"sub subtract", [](A a) { return a[0] - a[2] * a[1]; }},
    {"rsub", [](A a) { return a[1] - a[2] * a[0]; }},
    {"mul multiply", [](A a) { return a[0] * a[1]; }},
    {"div divide true_divide", [](A a) { return only_if(!a.has(2), a[0] / a[1]); }},
    {"neg negative", [](A a) { return -a[0]; }},
    {"reciprocal", [](A a) { return 1 / a[0]; }},
    {"square", [](A a) { return a[0] * a[0]; }},
    {"pow", [](A a) { return power(a[0], a[1]); }},
    {"sqrt", of_one<sqrt>},
    {"rsqrt", [](A a) { return 1 / sqrt(a[0]); }},
    {"hypot", [](A a) { return sqrt(a[0] * a[0] + a[1] * a[1]); }},
    {"deg2rad", [](A a) { return a[0] * (pi_beside(a[0]) / 180); }},
    {"rad2deg", [](A a) { return a[0] * (180 / pi_beside(a[0])); }},

    {"abs absolute", of_one<abs>},
    {"sign sgn", of_one<sign>},
    {"floor", of_one<floor>},
    {"ceil", of_one<ceil>},
    {"trunc fix", of_one<trunc>},
    {"round special_round",
     [](A a) { return only_if(!a.has(1) || a[1].number() == 0, round(a[0])); }},
    {"frac", [](A a) { return a[0] - trunc(a[0]); }},
    {"where", [](A a) { return where(a[0], a[1], a[2]); }},
    {"maximum max", [](A a) { return maximum(a[0], a[1]); }},
    {"minimum min clamp_max", [](A a) { return minimum(a[0], a[1]); }},
    {"clamp clip clamp_min", clamped},
    {"fmax", [](A a) { return where(is_nan(a[1]), a[0], where(a[0] > a[1], a[0], a[1])); }},
    {"fmin", [](A a) { return where(is_nan(a[1]), a[0], where(a[0] < a[1], a[0], a[1])); }},
    {"nan_to_num", [](A a) { return where(is_nan(a[0]), a.has(1) ? a[1] : 0, a[0]); }},
    {"zeros_like new_zeros zeros", [](A a) { return a.number(0); }},
    {"ones_like new_ones ones", [](A a) { return a.number(1); }},

    {"exp", of_one<exp>},
    {"exp2 special_exp2", [](A a) { return exp(a[0] * log(a.number(2))); }},
    {"expm1 special_expm1", of_one<expm1>},
    {"log", of_one<log>},
    {"log2", [](A a) { return log(a[0]) / log(a.number(2)); }},
    {"log10", [](A a) { return log(a[0]) / log(a.number(10)); }},
    {"log1p special_log1p", of_one<log1p>},
    {"logaddexp",
     [](A a) {
       return where(a[0] < a[1], a[1] + log1p(exp(a[0] - a[1])), a[0] + log1p(exp(a[1] - a[0])));
     }},
    {"special_entr", [](A a) { return where(a[0] < 0, -INFINITY, -a[0] * log(a[0])); }},
    {"sigmoid special_expit", of_one<sigmoid>},
    {"logit special_logit",
     [](A a) {
       return logit(a.has(1) ? where(a[0] < a[1], a[1], minimum(a[0], 1 - a[1])) : a[0]);
     }},
    {"erf special_erf", of_one<erf>},
    {"erfc special_erfc", of_one<erfc>},
    {"special_ndtr", of_one<ndtr>},
    {"special_log_ndtr", of_one<log_ndtr>},
    {"special_ndtri", of_one<ndtri>},
    {"special_erfcx", of_one<erfcx>},
    {"erfinv special_erfinv", of_one<erfinv>},
    {"lgamma special_gammaln", of_one<log_gamma>},
    {"digamma special_digamma special_psi", of_one<digamma>},
    {"i0 special_i0 special_modified_bessel_i0", of_one<i0>},
    {"special_i1 special_modified_bessel_i1", of_one<i1>},
    {"special_i0e", of_one<i0e>},
    {"special_i1e", of_one<i1e>},

    {"sin", of_one<sin>},
    {"cos", of_one<cos>},
    {"sinc special_sinc", of_one<sinc>},
    {"tan", [](A a) { return sin(a[0]) / cos(a[0]); }},
    {"asin arcsin", [](A a) { return atan(a[0] / sqrt((1 - a[0]) * (1 + a[0]))); }},
    {"acos arccos", [](A a) { return 2 * atan(sqrt((1 - a[0]) / (1 + a[0]))); }},
    {"atan arctan", of_one<atan>},
    {"atan2 arctan2", arctangent},
    {"sinh", [](A a) { return (expm1(a[0]) - expm1(-a[0])) / 2; }},
    // So that its slope does not cancel near 0.
    {"cosh", [](A a) { return 1 - expm1(a[0]) * expm1(-a[0]) / 2; }},
    {"tanh", of_one<tanh>},
    {"asinh arcsinh",
     [](A a) { return odd([](X t) { return log1p(t + t * t / (1 + sqrt(1 + t * t))); }, a[0]); }},
    {"acosh arccosh", [](A a) { return log1p(a[0] - 1 + sqrt(a[0] - 1) * sqrt(a[0] + 1)); }},
    {"atanh arctanh", [](A a) { return (log1p(a[0]) - log1p(-a[0])) / 2; }},

    {"relu", [](A a) { return where(a[0] < 0, 0, a[0]); }},
    {"relu6", [](A a) { return saturated(a[0], 0, 6); }},
    {"hardtanh", [](A a) { return saturated(a[0], a[1], a[2]); }},
    {"threshold", [](A a) { return where(at_most(a[0], a[1]), a[2], a[0]); }},
    {"leaky_relu", [](A a) { return where(a[0] > 0, a[0], a[1] * a[0]); }},
    {"elu", [](A a) { return elu(a[0], a[1], a[2], a[3]); }},
    {"celu", [](A a) { return elu(a[0], a[1], 1, 1 / a[1]); }},
    {"selu", selu},
    {"gelu", gelu},
    {"silu", [](A a) { return a[0] * sigmoid(a[0]); }},
    {"mish", [](A a) { return a[0] * tanh(softplus(a[0])); }},
    {"hardsigmoid", of_one<hard_sigmoid>},
    {"hardswish", [](A a) { return a[0] * hard_sigmoid(a[0]); }},
    {"log_sigmoid", [](A a) { return -softplus(-a[0]); }},
    {"softplus", [](A a) { return where(a[1] * a[0] > a[2], a[0], softplus(a[1] * a[0]) / a[1]); }},
    {"hardshrink", [](A a) { return where(at_most(abs(a[0]), a[1]), 0, a[0]); }},
    {"softshrink",
     [](A a) { return where(at_most(abs(a[0]), a[1]), 0, a[0] - sign(a[0]) * a[1]); }},
    {"functional.tanhshrink", of_one<tanh_shrink>},
    {"functional.softsign",
     [](A a) { return odd([](X t) { return where(t < 1, t / (1 + t), 1 - 1 / (1 + t)); }, a[0]); }},
};

// Their results may also be truth values.
constexpr FormulaRow kLogicAndCopies[] = {
    {"lt less", [](A a) { return a.compared(0) < a.compared(1); }},
    {"gt greater", [](A a) { return a.compared(0) > a.compared(1); }},
    {"le less_equal", [](A a) { return at_most(a.compared(0), a.compared(1)); }},
    {"ge greater_equal", [](A a) { return at_most(a.compared(1), a.compared(0)); }},
    {"eq", [](A a) { return equal(a.compared(0), a.compared(1)); }},
    {"ne not_equal", [](A a) { return where(equal(a.compared(0), a.compared(1)), 0, 1); }},
    {"isnan", of_one<is_nan>},
    {"logical_not bitwise_not", [](A a) { return where(a[0], 0, 1); }},
    {"logical_and bitwise_and __and__", [](A a) { return where(a[0], where(a[1], 1, 0), 0); }},
    {"logical_or bitwise_or __or__", [](A a) { return where(a[0], 1, where(a[1], 1, 0)); }},
    // The trace has seen to it that no shape changes.
    {"alias positive clone contiguous lift_fresh lift_fresh_copy reshape view expand",
     [](A a) { return a.as(0, a.result); }},
    {"to _to_copy type_as", [](A a) { return a.as(0, a.result); }},
    {"constant", [](A a) { return a[0]; }},
};

Expression written(const std::string& name, A given) {
  const auto has_name = [&](const FormulaRow& row) {
    return (" " + std::string(row.names) + " ").find(" " + name + " ") != std::string::npos;
  };
  const Category category = info(given.result).category;
  for (const FormulaRow& row : kArithmetic) {
    if (category == Category::real && has_name(row)) return row.write(given);
  }
  for (const FormulaRow& row : kLogicAndCopies) {
    if ((category == Category::real || category == Category::boolean) && has_name(row)) {
      return row.write(given);
    }
  }
  throw NoFormula();
}

}  // namespace

std::optional<Formula> formula_from(const Json& trace) {
  if (!trace.contains("steps")) return {};
  Formula formula;
  std::vector<Expression> values;
  std::vector<DType> dtypes;
  try {
    for (const Json& step : trace.at("steps")) {
      const std::optional<DType> dtype = dtype_named(step.at("dtype").get<std::string>());
      if (!dtype || is_complex(*dtype) || formula.steps.size() > kMostSteps) return {};
      const Given given(step.at("arguments"), formula, values, dtypes, *dtype);
      // The operands come first.
      const FormulaStep operand{Primitive::operand, -1, -1, -1, static_cast<double>(values.size())};
      values.push_back(step.at("name") == "operand" ? Expression(formula, formula.append(operand))
                                                    : written(step.at("name"), given));
      dtypes.push_back(*dtype);
    }
  } catch (const NoFormula&) {
    return {};
  }
  formula.result = values.at(trace.at("result")).in(formula);
  return formula;
}

}  // namespace opdiff::screening
