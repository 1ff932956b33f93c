#include "checks/derivative.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/json.h"
#include "checks/comparison.h"
#include "exec/operands.h"
#include "tensor/access.h"

namespace opdiff {
namespace {

// The usual one; one that rarely crosses a kink; one that rises above a noisy pass; one that stays
// on a tread of a fine staircase, such as a quotient's.
constexpr std::array kSlopeSteps = {0x1p-17, 0x1p-23, 0x1p-10, 0x1p-40};
constexpr double kSlopeTolerance = 1e-5;
constexpr double kSlopeNoise = 16 * 0x1p-52;
// A claim that cancels to zero keeps its terms' rounding.
constexpr double kLeastGap = 1e-9;
// A slope that jumps within so many shifts of this size is that of a kink or a tie.
constexpr int kShifts = 12;
constexpr double kShift = 8 * kSlopeSteps[0];
// In units of R: a derivative's formula has more steps than the operator's.
constexpr double kOwnDtypesSlack = 10;
constexpr int kShakes = 4;

using Numbers = std::vector<double>;

struct Slope {
  double value = NAN;
  double doubt = NAN;  // what a kink within the step, curvature or rounding may have added
};

// One number of a result.
struct Claim {
  enum State : uint8_t { open, unjudged, right, wrong };

  double value;
  State state = open;
  double expected = NAN;
  double allowed = 0;
  size_t step = 0;
  std::array<Slope, kSlopeSteps.size()> slopes;

  double gap() const { return std::isfinite(value) ? std::fabs(value - expected) : INFINITY; }
};

double median_size(Numbers numbers) {
  std::erase_if(numbers, [](double x) { return !std::isfinite(x); });
  if (numbers.empty()) return 0;
  const auto middle = numbers.begin() + (std::ssize(numbers) - 1) / 2;
  std::ranges::nth_element(numbers, middle, {}, [](double x) { return std::fabs(x); });
  return std::fabs(*middle);
}

double noise_of_slope(double centre, double step) {
  return kSlopeNoise * std::max(std::fabs(centre), 1.0) / step;
}

// Treads and teeth may be narrower than any step. A quotient then rises by whole numbers, and a
// remainder leaps about within a minute range.
bool is_too_fine(double claimed, double centre, const std::array<double, 4>& rises) {
  double leap = 0;
  for (const double rise : rises) leap = std::max(leap, std::fabs(rise));
  const auto is_whole = [](double x) { return std::fmod(x, 1) == 0; };
  if (claimed == 0) return leap > 0 && std::ranges::all_of(rises, is_whole);
  return centre != 0 && leap < 1e-20 && leap > std::fabs(centre) / 100;
}

class DerivativeJudge {
 public:
  DerivativeJudge(const Context& context, const Derivative& derivative)
      : context_(context), derivative_(derivative), claimed_(run(launch(/*lower=*/false))) {}

  Outcome judge(const ForwardPasses& forward) {
    if (!claimed_.ok()) return refusal_of(claimed_);
    if (auto odd = find_other_form(claimed_)) return *odd;
    const Trial centre = run(launch(/*lower=*/true));
    if (!centre.ok()) return refusal_of(centre);
    for (const Numbers& numbers : read(claimed_)) {
      std::vector<Claim>& claims = claims_.emplace_back();
      for (const double number : numbers) claims.push_back({number});
    }
    scales_.resize(claims_.size());
    leave_out_undefined(forward.wide, Claim::open);
    centre_ = read(centre);
    for_each(Claim::open, [&](size_t r, size_t k, Claim& claim) {
      if (!std::isfinite(centre_[r][k])) claim.state = Claim::unjudged;
    });

    for (size_t step = 0; step < kSlopeSteps.size() && has(Claim::open); ++step) estimate(step);
    for_each(Claim::open, [&](size_t r, size_t, Claim& claim) { convict(claim, scales_[r]); });
    excuse_kinks();
    if (has(Claim::wrong)) excuse_fine_teeth();
    if (has(Claim::wrong)) return failure(claimed_, centre);
    if (!has(Claim::right)) {
      return {Verdict::unchecked, std::nullopt, derivative_.stage, Side::reference,
              "finite differences find the call smooth nowhere"};
    }
    if (&forward.own != &forward.wide) {
      if (auto found = judge_own_dtypes(forward)) return *found;
    }
    Outcome outcome;
    outcome.gradients_compared = int(std::ranges::count_if(claims_, [](const auto& claims) {
      return std::ranges::count(claims, Claim::right, &Claim::state) > 0;
    }));
    return outcome;
  }

 private:
  Launch launch(bool lower) const {
    Launch made = widened_launch(context_);
    made.needs_gradient = derivative_.needs_gradient;
    made.arrangement = derivative_.arrangement;
    if (lower) made.arrangement.tensors.pop_back();
    for (Gradients& row : made.arrangement.tensors) {
      for (auto& tensor : row) {
        if (tensor) tensor = convert(*tensor, tensor->dtype);
      }
    }
    return made;
  }

  Trial run(Launch launch) const {
    return {context_, derivative_.backend, Side::subject, std::move(launch)};
  }

  Outcome refusal_of(const Trial& trial) const {
    return refused(trial.refusal(), derivative_.stage, Side::subject);
  }

  static void move(Launch& launch, const Gradients& direction, double size, bool relative = false) {
    for (size_t i = 0; i < direction.size(); ++i) {
      if (direction[i]) move_along(launch.inputs[i], *direction[i], size, relative);
    }
  }

  // For every input that has a derivative.
  Gradients any_direction(int number) const {
    const Launch plain = widened_launch(context_);
    const Key key = derive_key(context_.key, "shift", number);
    Gradients direction(plain.inputs.size());
    for (size_t i = 0; i < direction.size(); ++i) {
      if (!plain.needs_gradient[i]) continue;
      direction[i] = coarse_direction(plain.inputs[i], derive_key(key, "input", i));
    }
    return direction;
  }

  // Zeros for a result that is missing, and NaN for one that cannot be had.
  std::vector<Numbers> read(const Trial& trial) const {
    std::vector<Numbers> all;
    for (const Derivative::Result& result : derivative_.results) {
      const Output* output = trial.ok() ? &trial.outputs().at(result.index) : nullptr;
      const bool missing = output != nullptr && output->kind == Output::none;
      if (output != nullptr && !missing && fits(output->values, result)) {
        all.push_back(to_numbers(output->values));
        if (result.structure) result.structure->confine(all.back());
      } else {
        all.emplace_back(element_count(result.shape) * parts_of(result.dtype), missing ? 0 : NAN);
      }
    }
    return all;
  }

  static bool fits(const Tensor& tensor, const Derivative::Result& result) {
    return tensor.shape == result.shape && widened(tensor.dtype) == result.dtype;
  }

  std::optional<Outcome> find_other_form(const Trial& trial) const {
    for (const Derivative::Result& result : derivative_.results) {
      const Output& output = trial.outputs().at(result.index);
      if (output.kind == Output::none || fits(output.values, result)) continue;
      const bool shape = output.values.shape != result.shape;
      Outcome outcome =
          mismatch(shape ? Kind::shape : Kind::dtype, derivative_.stage,
                   shape ? fmt::format("{} has shape {}, expected {}", result.name,
                                       shape_text(output.values.shape), shape_text(result.shape))
                         : fmt::format("{} has dtype {}, expected {}", result.name,
                                       info(output.values.dtype).name, info(result.dtype).name));
      report(outcome, trial, trial, result, {{"complex", is_complex(result.dtype)}});
      return outcome;
    }
    return std::nullopt;
  }

  std::vector<Numbers> lower_at(double step, const Gradients& shift = {}) const {
    Launch moved = launch(/*lower=*/true);
    move(moved, shift, kShift);
    move(moved, derivative_.arrangement.tensors.back(), step);
    return read(run(std::move(moved)));
  }

  template <class Visit>
  void for_each(Claim::State state, Visit visit) {
    for (size_t r = 0; r < claims_.size(); ++r) {
      for (size_t k = 0; k < claims_[r].size(); ++k) {
        if (claims_[r][k].state == state) visit(r, k, claims_[r][k]);
      }
    }
  }

  bool has(Claim::State state) const {
    return std::ranges::any_of(claims_, [&](const auto& claims) {
      return std::ranges::find(claims, state, &Claim::state) != claims.end();
    });
  }

  // Where an output is not finite, its derivatives are a convention. Unless the shapes say which
  // those are, that goes for all that are not finite.
  void leave_out_undefined(const Trial& forward, Claim::State state) {
    for (const size_t index : derivative_.arrangement.outputs) {
      const Tensor& output = forward.outputs().at(index).values;
      const Numbers numbers = to_numbers(output);
      if (std::ranges::all_of(numbers, [](double x) { return std::isfinite(x); })) continue;
      for_each(state, [&](size_t r, size_t k, Claim& claim) {
        const Derivative::Result& result = derivative_.results[r];
        const bool defined = result.shape == output.shape
                                 ? is_finite(element(output, int64_t(k) / parts_of(result.dtype)))
                                 : std::isfinite(claim.value);
        if (!defined) claim.state = Claim::unjudged;
      });
    }
  }

  void estimate(size_t step) {
    const double h = kSlopeSteps[step];
    const std::array around = {lower_at(-2 * h), lower_at(-h), lower_at(h), lower_at(2 * h)};
    std::vector<Numbers> values(claims_.size());
    for_each(Claim::open, [&](size_t r, size_t k, Claim& claim) {
      const double centre = centre_[r][k];
      const auto rise = [&](size_t i) { return around[i][r][k] - centre; };
      const double near = (rise(2) - rise(1)) / (2 * h);
      const double far = (rise(3) - rise(0)) / (4 * h);
      // Curvature cancels in this, and a kink at the centre does not.
      const double bend = (4 * (rise(1) + rise(2)) - (rise(0) + rise(3))) / (2 * h);
      const double noise = noise_of_slope(centre, h);
      if (is_too_fine(claim.value, centre, {rise(0), rise(1), rise(2), rise(3)})) {
        return values[r].push_back(0);
      }
      claim.slopes[step] = {near, 2 * (std::fabs(far - near) + std::fabs(bend)) + noise};
      // The slopes across jumps and poles must not set the scale.
      values[r].push_back(claim.slopes[step].doubt < std::fabs(near) / 100 ? near : 0);
    });
    for (size_t r = 0; step == 0 && r < claims_.size(); ++r) scales_[r] = median_size(values[r]);

    for_each(Claim::open, [&](size_t r, size_t, Claim& claim) {
      const auto [value, doubt] = claim.slopes[step];
      const double rounding = kSlopeTolerance * (std::fabs(value) + scales_[r]);
      if (!std::isfinite(doubt) || doubt > 100 * (rounding + kLeastGap)) return;
      const double allowed = rounding + doubt + kLeastGap;
      const bool first = std::isnan(claim.expected);
      // A step that could not have seen an earlier step's gap does not overrule it.
      if (std::fabs(claim.value - value) <= allowed && (first || doubt <= claim.gap() / 4)) {
        claim.state = Claim::right;
      } else if (first) {
        claim.expected = value;
        claim.allowed = allowed;
        claim.step = step;
      }
    });
  }

  // How far another estimate may lie from the one that a claim has missed, and bear it out.
  static double margin(const Claim& claim, double scale) {
    return std::min(claim.gap(), std::fabs(claim.expected) + scale + 1e3 * kLeastGap) / 4;
  }

  // One step's noise may look like a slope, so it takes two. So may a fine staircase, whose treads
  // a smaller step sees.
  static void convict(Claim& claim, double scale) {
    const auto bears_out = [&](const Slope& slope) {
      return std::fabs(slope.value - claim.expected) <= margin(claim, scale);
    };
    const auto acquits = [&](const Slope& slope) {
      return slope.doubt <= margin(claim, scale) &&
             std::fabs(slope.value - claim.value) <= slope.doubt;
    };
    const bool wrong = std::ranges::count_if(claim.slopes, bears_out) > 1 &&
                       std::ranges::none_of(claim.slopes, acquits);
    claim.state = wrong ? Claim::wrong : Claim::unjudged;
  }

  // Along one line a tie or a pole can look smooth, as the median of three equal numbers does, and
  // a point outside the domain can have a value.
  void excuse_kinks() {
    for (int number = 0; number < kShifts && has(Claim::wrong); ++number) {
      const Gradients shift = any_direction(number);
      const double h = kSlopeSteps[0];
      const std::array around = {lower_at(-h, shift), lower_at(h, shift)};
      for_each(Claim::wrong, [&](size_t r, size_t k, Claim& claim) {
        const double slope = (around[1][r][k] - around[0][r][k]) / (2 * h);
        const double curvature = (std::fabs(claim.expected) + std::max(scales_[r], 1.0)) / 100;
        if (!(std::fabs(slope - claim.expected) <=
              std::max(margin(claim, scales_[r]), curvature))) {
          claim.state = Claim::unjudged;
        }
      });
      Launch shifted = widened_launch(context_);
      move(shifted, shift, kShift);
      if (const Trial nearby = run(std::move(shifted)); nearby.ok()) {
        leave_out_undefined(nearby, Claim::wrong);
      }
    }
  }

  // Over many teeth, a remainder has a smooth slope that is not its own. The least step stays on
  // one, unless it starts at an edge, so it is taken nearby.
  void excuse_fine_teeth() {
    const Gradients shift = any_direction(0);
    const double h = kSlopeSteps.back();
    const std::array around = {lower_at(-h, shift), lower_at(h, shift)};
    for_each(Claim::wrong, [&](size_t r, size_t k, Claim& claim) {
      const double slope = (around[1][r][k] - around[0][r][k]) / (2 * h);
      const double noise = noise_of_slope(centre_[r][k], h);
      if (std::fabs(slope - claim.value) + noise < claim.gap() / 8) claim.state = Claim::unjudged;
    });
  }

  // Such as the signs of eigenvectors, which each dtype chooses for itself.
  bool gives_other_results(const ForwardPasses& forward, double tolerance) const {
    return std::ranges::any_of(derivative_.arrangement.outputs, [&](size_t i) {
      const Numbers wide = to_numbers(forward.wide.outputs()[i].values);
      const double scale = median_size(wide);
      return !std::ranges::equal(
          to_numbers(forward.own.outputs()[i].values), wide, [&](double own, double exact) {
            return !std::isfinite(own) ||
                   !(std::fabs(own - exact) > (std::fabs(exact) + scale) / 2 + tolerance);
          });
    });
  }

  // Float64's claims are right by now, and stand for the truth.
  std::optional<Outcome> judge_own_dtypes(const ForwardPasses& forward) {
    Launch narrow = standard_launch(context_);
    narrow.needs_gradient = derivative_.needs_gradient;
    narrow.arrangement = derivative_.arrangement;
    DType coarsest = context_.under_autocast() ? DType::bfloat16 : DType::float64;
    const auto passes_through = [&](DType dtype) {
      if (has_autograd(dtype) && info(dtype).epsilon > info(coarsest).epsilon) coarsest = dtype;
    };
    for (const Tensor& input : narrow.inputs) passes_through(input.dtype);
    for (const Output& output : forward.own.outputs()) passes_through(output.values.dtype);
    for (size_t row = 0; row < derivative_.own_dtypes.size(); ++row) {
      for (size_t i = 0; i < derivative_.own_dtypes[row].size(); ++i) {
        auto& tensor = narrow.arrangement.tensors[row][i];
        if (tensor) tensor = convert(*tensor, derivative_.own_dtypes[row][i]);
      }
    }
    const Trial own = run(std::move(narrow));
    if (!own.ok()) return refusal_of(own);
    if (auto odd = find_other_form(own)) return odd;
    const double tolerance = kOwnDtypesSlack * relative_tolerance(coarsest);
    if (context_.operation.traits().random || gives_other_results(forward, tolerance)) {
      return std::nullopt;
    }

    const std::vector<Numbers> wide = read(claimed_);
    const std::vector<Numbers> given = read(own);
    // A formula that reads a rounded result multiplies its error by the inputs, once in each order.
    double least_scale = 1;
    for (const Input& input : context_.inputs) {
      if (!is_inexact(input.spec.dtype)) continue;
      const double size = median_size(to_numbers(input.make()));
      const double gain = std::pow(size, double(derivative_.own_dtypes.size()));
      least_scale = std::max(least_scale, 16 * info(coarsest).epsilon * gain / tolerance);
    }
    for (size_t r = 0; r < claims_.size(); ++r) {
      scales_[r] = std::max(median_size(wide[r]), least_scale);
    }
    const double largest = info(coarsest).highest / 16;
    for_each(Claim::right, [&](size_t r, size_t k, Claim& claim) {
      claim = {given[r][k], Claim::open, wide[r][k],
               tolerance * (std::fabs(wide[r][k]) + scales_[r])};
      if (std::max(std::fabs(wide[r][k]), std::fabs(centre_[r][k])) > largest) {
        claim.state = Claim::unjudged;
      }
    });
    leave_out_undefined(forward.own, Claim::open);
    for_each(Claim::open, [](size_t, size_t, Claim& claim) {
      claim.state = claim.gap() <= claim.allowed ? Claim::right : Claim::wrong;
    });
    // What a few roundings of the inputs do to the result is no fault.
    for (int shake = 0; shake < kShakes && has(Claim::wrong); ++shake) {
      Launch shaken = launch(/*lower=*/false);
      const double size = (shake % 2 == 0 ? 4 : -4) * info(coarsest).epsilon;
      move(shaken, any_direction(shake / 2), size, /*relative=*/true);
      const std::vector<Numbers> moved = read(run(std::move(shaken)));
      for_each(Claim::wrong, [&](size_t r, size_t k, Claim& claim) {
        const double change = std::fabs(moved[r][k] - claim.expected);
        claim.allowed += change;
        const bool jumped = !(change < (std::fabs(claim.expected) + scales_[r]) / 2);
        // Of terms that cancel, float64 leaves its own rounding, which tells how large they are.
        const bool is_noise = change < kLeastGap && change > std::fabs(claim.expected) / 2;
        if (is_noise) claim.allowed += change / 0x1p-55 * info(coarsest).epsilon;
        if (jumped || claim.gap() <= claim.allowed) claim.state = Claim::unjudged;
      });
    }
    excuse_kinks();
    if (!has(Claim::wrong)) return std::nullopt;
    return failure(own, claimed_);
  }

  // For the first result that has wrong claims.
  Outcome failure(const Trial& subject, const Trial& baseline) const {
    const bool by_differences = &subject == &claimed_;
    const auto is_wrong = [](const Claim& claim) { return claim.state == Claim::wrong; };
    size_t r = 0;
    while (std::ranges::none_of(claims_[r], is_wrong)) ++r;
    const Derivative::Result& result = derivative_.results[r];
    const Output& output = subject.outputs()[result.index];
    Numbers given;
    Numbers right;
    const Claim* worst = nullptr;
    for (const Claim& claim : claims_[r]) {
      given.push_back(claim.value);
      right.push_back(is_wrong(claim) ? claim.expected : claim.value);
      if (is_wrong(claim) && (worst == nullptr || claim.gap() > worst->gap())) worst = &claim;
    }
    const bool missing = output.kind == Output::none;
    const DType dtype = missing ? result.dtype : output.values.dtype;
    const Tensor actual = from_numbers(dtype, result.shape, given);
    const Tensor expected = from_numbers(dtype, result.shape, right);
    const Errors errors = scan(actual, expected, nullptr, [&](const Element& e) {
      const int parts = parts_of(dtype);
      return std::ranges::any_of(std::span(claims_[r]).subspan(e.index * parts, parts), is_wrong);
    });
    const int64_t position = (worst - claims_[r].data()) / parts_of(dtype);

    const Kind kind = missing                         ? Kind::structure
                      : !std::isfinite(worst->value)  ? Kind::nonfinite
                      : by_differences || !at_edges() ? Kind::value
                                                      : Kind::precision;
    Outcome outcome =
        mismatch(kind, derivative_.stage,
                 fmt::format("{} {} {}: {} of {} elements; {} is {}, expected {}", result.name,
                             missing ? "is missing, unlike in" : "differs from",
                             by_differences ? "finite differences" : "float64", errors.bad,
                             errors.elements, shape_text(unravel(position, result.shape)),
                             element_text(actual, position), element_text(expected, position)));
    const auto is_whole = [&](const Input& input) { return input.spec.shape == result.shape; };
    if (at_edges() && std::ranges::all_of(context_.inputs, is_whole)) {
      add_note(outcome, "that is at " + Operands(context_, result.shape, true).text(position));
    }
    outcome.tensors.push_back(summarise(errors, actual, expected, derivative_.stage, result.name));
    const double gap = std::min(worst->gap(), std::fabs(worst->expected) + 1);
    report(outcome, subject, baseline, result,
           {{"position", position},
            {"step", by_differences ? kSlopeSteps[worst->step] : 0},
            {"allowed", std::sqrt(worst->allowed) * std::sqrt(std::max(gap, worst->allowed))},
            {"hermitian", result.structure && result.structure->is_hermitian()}});
    return outcome;
  }

  bool at_edges() const { return context_.rules != nullptr; }

  // What a reproducer needs.
  void report(Outcome& outcome, const Trial& subject, const Trial& baseline,
              const Derivative::Result& result, Json facts) const {
    facts["shape"] = result.shape;
    add_detail(outcome.details, "derivative", to_text(facts));
    if (context_.observer != nullptr) {
      context_.observer->disagree(subject, baseline, outcome, {result.index});
    }
  }

  const Context& context_;
  const Derivative& derivative_;
  Trial claimed_;
  // These go by result.
  std::vector<std::vector<Claim>> claims_;
  std::vector<Numbers> centre_;
  Numbers scales_;
};

}  // namespace

Tensor coarse_direction(const Tensor& input, Key key) {
  Numbers numbers = MatrixStructure(input).direction(key);
  for (double& number : numbers) number = round_to(DType::bfloat16, number);
  return from_numbers(input.dtype, input.shape, numbers);
}

void move_along(Tensor& input, const Tensor& direction, double size, bool relative) {
  const Numbers along = to_numbers(direction);
  input = transform(input, input.dtype, [&](int64_t at, std::span<double> numbers) {
    for (double& x : numbers) x += size * along[at++] * (relative ? std::fabs(x) : 1);
  });
}

Outcome judge_derivative(const Context& context, const Derivative& derivative,
                         const ForwardPasses& forward) {
  return DerivativeJudge(context, derivative).judge(forward);
}

}  // namespace opdiff
