#include "compare/standard.h"

#include <algorithm>
#include <cmath>

#include "compare/screen.h"
#include "compare/slack.h"
#include "compare/ttk_standards.h"
#include "tensor/access.h"

namespace opdiff {
namespace {

// Float64's rounding leaves no more than this of terms that cancel.
constexpr double kLargestNoise = 1e-13;
// Beyond this many elements the rms already covers those that cancel.
constexpr int64_t kFewElements = 4096;
// A sum of so few terms has no use for a wider accumulator.
constexpr double kFewTerms = 8;
// Each query keeps several float64 copies of the result.
constexpr int64_t kMostQueried = 1 << 24;

bool within(Number actual, Number expected, double relative, double absolute) {
  if (!is_finite(actual) || !is_finite(expected)) return identical(actual, expected);
  // Halved, so that numbers near the largest double cannot overflow into a pass.
  return magnitude(actual * 0.5 - expected * 0.5) <=
             relative * magnitude(expected * 0.5) + absolute * 0.5 &&
         (relative > 0 || absolute > 0 || actual == expected);
}

std::optional<Disagreement> unless_clean(const Errors& errors) {
  if (errors.bad == 0) return std::nullopt;
  return Disagreement{errors};
}

std::optional<Tensor> ask(const std::function<std::optional<Tensor>()>& question,
                          const Shape& shape) {
  std::optional<Tensor> answer = question ? question() : std::nullopt;
  return answer && answer->shape == shape ? answer : std::nullopt;
}

// Whether an element has the value from the other side of a jump that its inputs all but touch.
bool is_across_jump(const Element& e, const std::vector<Tensor>& nearby) {
  return std::ranges::any_of(nearby, [&](const Tensor& moved) {
    const Number other = element(moved, e.index);
    return is_finite(other) && is_finite(e.exact) && other != e.exact &&
           magnitude(e.actual - other) <= 0.1 * magnitude(e.exact - other);
  });
}

// An integer that comes from floats, such as an index or a comparison, may follow float64.
std::optional<Disagreement> judge_integers(const Tensor& actual, const Tensor& expected,
                                           const ReferenceQueries& queries) {
  if (same_bits(actual, expected)) return std::nullopt;
  const auto exact = ask(queries.exact, actual.shape);
  const std::vector<Tensor> nearby = queries.nearby ? queries.nearby() : std::vector<Tensor>();
  return unless_clean(scan(actual, expected, exact ? &*exact : nullptr, [&](const Element& e) {
    return (e.exact == e.expected || e.actual != e.exact) && !is_across_jump(e, nearby);
  }));
}

// For cross_check, the float64 result is the golden and the reference is the third party.
std::optional<Disagreement> judge_as_ttk(const Tensor& actual, const Tensor& expected,
                                         const Standard& standard,
                                         const ReferenceQueries& queries) {
  const bool quant = standard.rule == Standard::quant;
  if (same_bits(actual, expected)) return std::nullopt;
  Standard::Rule rule =
      route(actual.dtype, quant ? std::nullopt : std::optional(standard.rule),
            quant && size_of(actual.dtype) == 1 && info(actual.dtype).category == Category::integer
                ? std::optional(standard.rule)
                : std::nullopt);
  if (!why_not_applicable(rule, actual.dtype).empty()) rule = Standard::mix_tolerance;
  const auto exact =
      rule == Standard::cross_check ? ask(queries.exact, actual.shape) : std::nullopt;
  Grade found = grade(rule, {}, actual, exact ? *exact : expected, &expected);
  if (found.passed) return std::nullopt;
  return Disagreement{std::move(found.errors)};
}

class DefaultStandard {
 public:
  DefaultStandard(const Tensor& actual, const Tensor& expected, const ReferenceQueries& queries)
      : actual_(actual), expected_(expected), queries_(queries) {}

  std::optional<Disagreement> judge() {
    const DType dtype = computed_in(actual_.dtype, queries_);
    const double r = relative_tolerance(dtype);
    if (surely_within(actual_, expected_, {r, r, negligible(actual_.dtype)})) return std::nullopt;

    const Magnitudes sizes = magnitudes(expected_);
    rms_ = queries_.of_sample ? sizes.rms_without_zeros : sizes.rms;
    consult_float64(r);
    Errors errors = find_errors(dtype);
    const auto ask_if_needed = [&](bool may, const auto& consult) {
      if (!may || errors.bad == errors.bad_nonfinite) return;
      consult();
      errors = find_errors(dtype);
    };
    const auto numbers = [&](const auto& question) {
      const auto answer = ask(question, actual_.shape);
      return answer ? to_numbers(*answer) : std::vector<double>();
    };
    const bool alone = queries_.nearby && actual_.size() <= kMostQueried;
    ask_if_needed(alone, [&] { nearby_ = queries_.nearby(); });
    ask_if_needed(queries_.sensitivity && (alone || actual_.size() <= kFewElements),
                  [&] { sensitivity_ = numbers(queries_.sensitivity); });
    ask_if_needed(alone && queries_.noise, [&] { noise_ = numbers(queries_.noise); });
    ask_if_needed(alone && queries_.step_errors, [&] { consult_steps(r); });
    if (errors.bad == 0) return std::nullopt;
    return Disagreement{errors,
                        info(dtype).part == DType::float64 && find_errors(DType::float32).bad == 0};
  }

 private:
  void consult_float64(double r) {
    exact_ = ask(queries_.exact, actual_.shape);
    const Tensor& best = exact_ ? *exact_ : expected_;
    const Magnitudes sizes = magnitudes(best);
    scale_ = sizes.largest <= kLargestNoise && is_all_noise(best, queries_) ? 1 : sizes.rms;
    if (!exact_) return;
    const auto never = [](const Element&) { return false; };
    // A gap this wide is no rounding: the reference has jumped, or does something else in float64.
    const double widest = std::max(0.05 * sizes.rms, 100 * r);
    reference_error_ = std::min(scan(expected_, *exact_, nullptr, never).largest_absolute, widest);
  }

  void consult_steps(double r) {
    const auto errors = ask(queries_.step_errors, actual_.shape);
    for (int64_t i = 0; errors && exact_ && i < errors->size(); ++i) {
      const double share = (magnitude(element(*errors, i)) - negligible(actual_.dtype)) /
                           (magnitude(element(*exact_, i)) + scale_);
      // More than this is a jump.
      if (share <= kSlack * r) steps_share_ = std::max(steps_share_, share);
    }
  }

  Errors find_errors(DType dtype) const {
    const double r = relative_tolerance(dtype);
    const double floor = negligible(actual_.dtype);
    // In a large result the rms covers the rounding of 16-bit inputs, but not an ill-conditioned
    // row.
    const bool coarse = info(dtype).epsilon > info(DType::float32).epsilon;
    const double shake = rounding_shake(
        coarse && actual_.size() > kFewElements ? DType::float32 : dtype, queries_.terms);
    // What a formula keeps between its steps has the dtype, but a long sum must do better.
    const double step =
        queries_.terms < kFewTerms ? info(dtype).epsilon : accumulator_epsilon(dtype);
    return scan(actual_, expected_, exact_ ? &*exact_ : nullptr, [&](const Element& e) {
      if (within(e.actual, e.expected, r, r * rms_ + floor)) return false;
      if (!is_finite(e.actual)) {
        const DType stored = actual_.dtype;
        return !identical(e.actual,
                          {round_to(stored, e.exact.real()), round_to(stored, e.exact.imag())});
      }
      const double cancellation = sensitivity_.empty() ? 0 : shake * sensitivity_[e.index];
      const double own_error = noise_.empty() ? reference_error_ : step * noise_[e.index];
      const double relative = std::max(r, kSlack * steps_share_);
      return !within(e.actual, e.exact, relative,
                     relative * scale_ + floor + kSlack * own_error + cancellation) &&
             !is_across_jump(e, nearby_);
    });
  }

  const Tensor& actual_;
  const Tensor& expected_;
  const ReferenceQueries& queries_;
  double rms_ = 0;
  std::optional<Tensor> exact_;
  double scale_ = 0;
  double reference_error_ = 0;
  double steps_share_ = 0;
  std::vector<double> sensitivity_;
  std::vector<double> noise_;
  std::vector<Tensor> nearby_;
};

}  // namespace

double negligible(DType dtype) {
  // These have so few exponents that their subnormals matter.
  const bool short_range = info(dtype).highest < 1e5;
  return info(dtype).smallest_normal * (short_range ? info(dtype).epsilon : 1);
}

bool is_all_noise(const Tensor& exact, const ReferenceQueries& queries) {
  const double largest = magnitudes(exact).largest;
  if (largest == 0 || largest > kLargestNoise) return largest == 0;
  // A result that is merely small keeps its digits when the inputs are shaken.
  const auto noise = ask(queries.own_noise, exact.shape);
  return noise && magnitudes(*noise).largest * info(DType::float64).epsilon > 1e-3 * largest;
}

double accumulator_epsilon(DType dtype) {
  return std::min(info(dtype).epsilon, info(DType::float32).epsilon);
}

double rounding_shake(DType dtype, double terms) {
  return 2 * (info(dtype).epsilon + accumulator_epsilon(dtype) * std::sqrt(terms));
}

DType computed_in(DType stored, const ReferenceQueries& queries) {
  return relative_tolerance(queries.coarsest) > relative_tolerance(stored) ? queries.coarsest
                                                                           : stored;
}

double relative_tolerance(DType dtype) {
  switch (info(dtype).part) {
    case DType::float64:
      return 1e-10;
    case DType::float32:
      return 2e-5;
    case DType::float16:
      return 2e-3;
    case DType::bfloat16:
      return 1.6e-2;
    default:
      // An 8-bit float may round to a neighbouring value; an integer has no tolerance.
      return dtype == DType::float8_e8m0fnu ? 0 : info(dtype).epsilon / 2;
  }
}

std::optional<Disagreement> judge(const Tensor& actual, const Tensor& expected,
                                  const Standard& standard, const ReferenceQueries& queries) {
  if (standard.rule > Standard::bitwise) return judge_as_ttk(actual, expected, standard, queries);
  if (!is_inexact(actual.dtype)) {
    return judge_integers(actual, expected,
                          standard.rule == Standard::adaptive ? queries : ReferenceQueries{});
  }
  if (standard.rule == Standard::adaptive)
    return DefaultStandard(actual, expected, queries).judge();
  if (standard.rule == Standard::bitwise) {
    if (same_bits(actual, expected)) return std::nullopt;
    const auto same = [](double a, double b) {
      return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
    };
    return unless_clean(scan(actual, expected, nullptr, [&](const Element& e) {
      return !same(e.actual.real(), e.expected.real()) || !same(e.actual.imag(), e.expected.imag());
    }));
  }
  if (surely_within(actual, expected, {standard.rtol, 0, standard.atol})) return std::nullopt;
  return unless_clean(scan(actual, expected, nullptr, [&](const Element& e) {
    return !within(e.actual, e.expected, standard.rtol, standard.atol);
  }));
}

}  // namespace opdiff
