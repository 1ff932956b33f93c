#include "ulp/taylor.h"

#include <arb_hypgeom.h>

#include <algorithm>

#include "exact/ball.h"
#include "ulp/special_series.h"

namespace opdiff::screening {
namespace {

using exact::Ball;

constexpr int kTerms = TaylorModel::kTerms;
constexpr slong kRemainderBits = 64;
// The second is for a formula that cancels.
constexpr std::array<slong, 2> kCentreBits = {128, 640};

using SeriesFunction = void (*)(arb_poly_struct*, const arb_poly_struct*, slong, slong);

void expm1_series(arb_poly_struct* y, const arb_poly_struct* x, slong length, slong bits) {
  arb_poly_exp_series(y, x, length, bits);
  Ball first;
  arb_poly_get_coeff_arb(first, x, 0);
  arb_expm1(first, first, bits);
  arb_poly_set_coeff_arb(y, 0, first);
}

constexpr std::pair<Primitive, SeriesFunction> kSeriesFunctions[] = {
    {Primitive::sqrt, arb_poly_sqrt_series},   {Primitive::exp, arb_poly_exp_series},
    {Primitive::expm1, expm1_series},          {Primitive::log, arb_poly_log_series},
    {Primitive::log1p, arb_poly_log1p_series}, {Primitive::sin, arb_poly_sin_series},
    {Primitive::cos, arb_poly_cos_series},     {Primitive::atan, arb_poly_atan_series},
    {Primitive::erf, arb_hypgeom_erf_series},  {Primitive::erfc, arb_hypgeom_erfc_series},
};

void set_term(arb_poly_struct* series, slong power, double number) {
  Ball term;
  arb_set_d(term, number);
  arb_poly_set_coeff_arb(series, power, term);
}

// What a step comes down to over the stretch.
class Branches {
 public:
  Branches(const Formula& formula, const IntervalEvaluator& bounds, const EvenStretch& stretch)
      : formula(formula), bounds(bounds), whole_(std::abs(stretch.step) >= 1) {}

  bool is_constant(int place) const {
    return bounds.of_step(place).low == bounds.of_step(place).high;
  }

  // The step that has its values, which may be itself.
  int source(int place) const {
    const FormulaStep& step = formula.steps[place];
    if (step.does == Primitive::choose) {
      const Interval condition = bounds.of_step(step.a);
      if (condition.may_be_true() == condition.may_be_false()) return place;
      return source(condition.may_be_true() ? step.b : step.c);
    }
    const bool rounds = step.does == Primitive::floor || step.does == Primitive::round;
    return rounds && is_whole(step.a) ? step.a : place;
  }

  // Far cheaper than a series that fails.
  bool is_smooth(int place, std::vector<bool>& seen) const {
    place = source(place);
    if (seen[place]) return true;
    seen[place] = true;
    const FormulaStep& step = formula.steps[place];
    if (!bounds.of_step(place).is_real()) return false;
    if (is_constant(place)) return true;
    if (step.does >= Primitive::floor) return false;
    if (step.does == Primitive::sin || step.does == Primitive::cos) {
      if (!(bounds.of_step(step.a).high - bounds.of_step(step.a).low < 0.5)) return false;
    }
    return (step.a < 0 || is_smooth(step.a, seen)) && (step.b < 0 || is_smooth(step.b, seen));
  }

  const Formula& formula;
  const IntervalEvaluator& bounds;

 private:
  bool is_whole(int place) const {
    const FormulaStep& step = formula.steps[place];
    return step.does == Primitive::negate ? is_whole(step.a)
                                          : step.does == Primitive::operand && whole_;
  }

  bool whole_;
};

// The formula's series in k, about a ball.
class Expansion {
 public:
  Expansion(const Branches& branches, arb_srcptr about, double step, slong length, slong bits)
      : branches_(branches),
        about_(about),
        step_(step),
        length_(length),
        bits_(bits),
        series_(branches.formula.steps.size()),
        known_(series_.size()) {}

  void get(int power, arb_ptr term) {
    arb_poly_get_coeff_arb(term, of(branches_.formula.result), power);
  }

 private:
  arb_poly_struct* of(int place) {
    place = branches_.source(place);
    if (!known_[place]) expand(place, series_[place]);
    known_[place] = true;
    return series_[place];
  }

  void expand(int place, arb_poly_struct* y) {
    if (branches_.is_constant(place)) return set_term(y, 0, branches_.bounds.of_step(place).low);
    const FormulaStep& step = branches_.formula.steps[place];
    switch (step.does) {
      case Primitive::operand:
        arb_poly_set_coeff_arb(y, 0, about_);
        return set_term(y, 1, step_);
      case Primitive::pi: {
        Ball pi;
        arb_const_pi(pi, bits_);
        return arb_poly_set_coeff_arb(y, 0, pi);
      }
      case Primitive::add:
        return arb_poly_add(y, of(step.a), of(step.b), bits_);
      case Primitive::multiply:
        return arb_poly_mullow(y, of(step.a), of(step.b), length_, bits_);
      case Primitive::divide:
        return arb_poly_div_series(y, of(step.a), of(step.b), length_, bits_);
      case Primitive::negate:
        return arb_poly_neg(y, of(step.a));
      case Primitive::special:
        return special_series(step, y, of(step.a), length_, bits_);
      default:
        for (const auto& [does, function] : kSeriesFunctions) {
          if (does == step.does) return function(y, of(step.a), length_, bits_);
        }
        throw std::logic_error("a smooth step has no series");
    }
  }

  const Branches& branches_;
  arb_srcptr about_;
  double step_;
  slong length_;
  slong bits_;
  std::vector<PowerSeries> series_;
  std::vector<bool> known_;
};

// An upper bound of |x| times `scale`, a power of two.
double magnitude(arb_srcptr x, double scale) {
  if (arb_is_finite(x) == 0) return HUGE_VAL;
  mag_t bound;
  mag_init(bound);
  arb_get_mag(bound, x);
  mag_mul_2exp_si(bound, bound, std::ilogb(scale));
  const double size = mag_get_d(bound);
  mag_clear(bound);
  return size;
}

// Takes its nearest multiple of `grid` off the ball, or with no grid its nearest double.
double take_from(arb_ptr x, double grid = 0) {
  double taken = arf_get_d(arb_midref(x), ARF_RND_NEAR);
  if (grid > 0) taken = std::nearbyint(taken / grid) * grid;
  Ball part;
  arb_set_d(part, taken);
  arb_sub(x, x, part, kCentreBits.back());
  return taken;
}

struct Fit {
  TaylorModel model;  // without the remainder
  double tolerance;
  double doubt;  // of the coefficients
};

Fit fit_at_centre(Expansion& centre, double reach, double least_size) {
  std::array<Ball, kTerms> terms;
  std::array<double, kTerms> scales{}, sizes{};
  double curved = 0;
  for (int j = 0; j < kTerms; ++j) {
    centre.get(j, terms[j]);
    scales[j] = j == 0 ? 1 : scales[j - 1] * reach;
    sizes[j] = magnitude(terms[j], scales[j]);
    if (j >= 2) curved += sizes[j];
  }
  const double size = std::max(sizes[0] + sizes[1], least_size);
  if (!(size + curved < 0x1p500)) return {{}, 0, HUGE_VAL};
  // Where the function is nearly straight, errors nearly tie, and need the finer bound.
  Fit fit{{}, std::clamp(curved * 0x1p-50, size * 0x1p-106, size * 0x1p-60), 0};
  TaylorModel& model = fit.model;
  for (model.terms = kTerms; model.terms > 2; --model.terms) {
    if (model.radius + sizes[model.terms - 1] > fit.tolerance) break;
    model.radius += sizes[model.terms - 1];
  }
  const double grid = std::ldexp(1, std::ilogb(size) - 51);
  for (int j = 0; j < model.terms; ++j) {
    Ball width;
    arb_get_rad_arb(width, terms[j]);
    fit.doubt += magnitude(width, scales[j]);
    if (j < 2) model.lead[j] = take_from(terms[j], grid);
    // Subnormal doubles would be slow.
    if (magnitude(terms[j], scales[j]) > 0x1p-400) model.rest[j] = take_from(terms[j]);
    model.radius += magnitude(terms[j], scales[j]);
    model.radius += (2 * j + 4) * 0x1p-53 * std::abs(model.rest[j]) * scales[j];
  }
  return fit;
}

}  // namespace

std::optional<TaylorModel> taylor_model(const Formula& formula, const IntervalEvaluator& bounds,
                                        const EvenStretch& stretch, double least_size) {
  const Branches branches(formula, bounds, stretch);
  std::vector<bool> seen(formula.steps.size());
  if (!branches.is_smooth(formula.result, seen)) return {};

  Ball centre, whole, next;
  arb_set_d(centre, stretch.centre);
  arb_set_d(whole, stretch.centre);
  arb_add_error_2exp_si(whole, std::ilogb(stretch.step * stretch.reach));
  Expansion(branches, whole, stretch.step, kTerms + 1, kRemainderBits).get(kTerms, next);
  const double remainder = magnitude(next, std::ldexp(1, kTerms * std::ilogb(stretch.reach)));
  const Interval values = bounds.of_step(formula.result);
  if (!(remainder <= 0x1p-59 * std::max({-values.low, values.high, least_size}))) return {};

  for (const slong bits : kCentreBits) {
    Expansion expansion(branches, centre, stretch.step, kTerms, bits);
    Fit fit = fit_at_centre(expansion, stretch.reach, least_size);
    if (fit.doubt > fit.tolerance) continue;
    if (remainder > fit.tolerance) break;
    // For the rounding of these sums themselves.
    fit.model.radius = (fit.model.radius + remainder) * (1 + 0x1p-40);
    return fit.model;
  }
  return {};
}

}  // namespace opdiff::screening
