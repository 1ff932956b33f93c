#include "ulp/special_series.h"

#include <arb_hypgeom.h>

#include "exact/ball.h"

namespace opdiff::screening {
namespace {

// Each of these gives the series of f(x + t), for an exact x.

void log_gamma_series(arb_poly_struct* y, arb_srcptr x, slong length, slong bits) {
  arb_poly_set_coeff_arb(y, 0, x);
  arb_poly_set_coeff_si(y, 1, 1);
  arb_poly_lgamma_series(y, y, length, bits);
}

// y' = +-sqrt(pi) / 2 exp(y^2). Each round makes one more term right.
template <void (*kInverse)(arb_ptr, arb_srcptr, slong), int kSign>
void inverse_erf_series(arb_poly_struct* y, arb_srcptr x, slong length, slong bits) {
  exact::Ball value, factor;
  kInverse(value, x, bits);
  arb_const_sqrt_pi(factor, bits);
  arb_div_si(factor, factor, 2 * kSign, bits);
  arb_poly_set_coeff_arb(y, 0, value);
  for (slong known = 1; known < length; ++known) {
    arb_poly_mullow(y, y, y, known, bits);
    arb_poly_exp_series(y, y, known, bits);
    arb_poly_scalar_mul(y, y, factor, bits);
    arb_poly_integral(y, y, bits);
    arb_poly_set_coeff_arb(y, 0, value);
  }
}

// Term k is (-1)^k U((k + 1) / 2, 1 / 2, x^2) / sqrt(pi).
void erfcx_series(arb_poly_struct* y, arb_srcptr x, slong length, slong bits) {
  exact::Ball square, factor, term;
  arb_sqr(square, x, ARF_PREC_EXACT);
  arb_const_sqrt_pi(factor, bits);
  for (int k = 0; k < length; ++k) {
    arb_hypgeom_u(term, exact::Ball((k + 1) / 2.0), exact::Ball(0.5), square, bits + 64);
    arb_div(term, term, factor, bits);
    arb_poly_set_coeff_arb(y, k, term);
    arb_neg(factor, factor);
  }
}

// Of Kummer's M(b / 2, b, -2x), whose derivatives are such functions too.
template <int kB>
void kummer_series(arb_poly_struct* y, arb_srcptr x, slong length, slong bits) {
  exact::Ball argument, factor(1), term;
  arb_mul_si(argument, x, -2, ARF_PREC_EXACT);
  for (int k = 0; k < length; ++k) {
    arb_hypgeom_m(term, exact::Ball(kB / 2.0 + k), exact::Ball(kB + k), argument, 0, bits + 32);
    arb_mul(term, term, factor, bits);
    arb_poly_set_coeff_arb(y, k, term);
    arb_mul_si(factor, factor, -(kB + 2 * k), bits);
    arb_div_si(factor, factor, (kB + k) * (k + 1), bits);
  }
}

struct SpecialRow {
  void (*series)(arb_poly_struct*, arb_srcptr, slong, slong);
  double most;  // the domain begins at 0
};

// In the order of SpecialFunction.
constexpr SpecialRow kSpecialRows[] = {
    {log_gamma_series, HUGE_VAL},
    {inverse_erf_series<arb_hypgeom_erfinv, 1>, 1},
    {inverse_erf_series<arb_hypgeom_erfcinv, -1>, 1},
    {erfcx_series, HUGE_VAL},
    {kummer_series<1>, HUGE_VAL},
    {kummer_series<3>, HUGE_VAL},
};

// The series of the step's function at x + t, for every x from `low` to `high`, which are exact.
void series_between(const FormulaStep& step, arb_poly_struct* y, arb_srcptr low, arb_srcptr high,
                    slong length, slong bits) {
  const SpecialRow& row = kSpecialRows[static_cast<size_t>(step.function)];
  const auto is_below = [](arb_srcptr x, double limit) {
    return arf_cmp_d(arb_midref(x), limit) <= 0;
  };
  exact::Ball term, other;
  if (is_below(low, 0) || !is_below(high, row.most) || arb_is_finite(high) == 0) {
    arb_indeterminate(term);
    for (slong k = 0; k < length; ++k) arb_poly_set_coeff_arb(y, k, term);
    return;
  }
  row.series(y, low, length + step.order, bits);
  if (arb_equal(low, high) == 0) {
    PowerSeries end;
    row.series(end, high, length + step.order, bits);
    for (slong k = 0; k < length + step.order; ++k) {
      arb_poly_get_coeff_arb(term, y, k);
      arb_poly_get_coeff_arb(other, end, k);
      arb_union(term, term, other, bits);
      // The one exception: log gamma has a minimum.
      const bool dips = step.function == SpecialFunction::log_gamma && k == 0 &&
                        is_below(low, 1.4617) && !is_below(high, 1.4616);
      if (dips) arb_union(term, term, exact::Ball(-0.1215), bits);
      arb_poly_set_coeff_arb(y, k, term);
    }
  }
  for (int k = 0; k < step.order; ++k) arb_poly_derivative(y, y, bits);
}

}  // namespace

void special_series(const FormulaStep& step, arb_poly_struct* y, const arb_poly_struct* x,
                    slong length, slong bits) {
  exact::Ball about, low, high;
  arb_poly_get_coeff_arb(about, x, 0);
  arb_get_interval_arf(arb_midref(arb_ptr(low)), arb_midref(arb_ptr(high)), about, bits);
  PowerSeries outer, inner;
  series_between(step, outer, low, high, length, bits);
  arb_poly_set(inner, x);
  arb_poly_set_coeff_si(inner, 0, 0);
  arb_poly_compose_series(y, outer, inner, length, bits);
}

Interval special_interval(const FormulaStep& step, Interval x) {
  constexpr slong kBits = 64;
  exact::Ball low, high, values;
  arb_set_d(low, x.low);
  arb_set_d(high, x.high);
  PowerSeries series;
  series_between(step, series, low, high, 1, kBits);
  arb_poly_get_coeff_arb(values, series, 0);
  if (arb_is_finite(values) == 0) return {-HUGE_VAL, HUGE_VAL};
  arf_ptr least = arb_midref(arb_ptr(low)), most = arb_midref(arb_ptr(high));
  arb_get_interval_arf(least, most, values, kBits);
  return {arf_get_d(least, ARF_RND_FLOOR), arf_get_d(most, ARF_RND_CEIL)};
}

}  // namespace opdiff::screening
