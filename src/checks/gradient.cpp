#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/json.h"
#include "checks/checks.h"
#include "checks/differential.h"
#include "checks/directions.h"
#include "tensor/access.h"

namespace opdiff {
namespace {

// Small steps rarely cross a kink; large ones rise above a forward pass that is noisy.
constexpr std::array kSteps = {1e-6, 1e-8, 1e-4, 1e-2};
constexpr int kDirections = 2;
// Of the root of the summed squares of a derivative's terms.
constexpr double kTolerance = 1e-5;
constexpr double kNoise = 16 * 0x1p-52;

// A sum of products, and the size that its rounding and its terms have.
struct Sum {
  double value = 0;
  double size = 0;

  void add(const std::vector<double>& a, const std::vector<double>& b) {
    for (size_t i = 0; i < a.size(); ++i) {
      const double term = a[i] * b[i];
      value += term;
      if (std::isfinite(term)) size = std::hypot(size, term);
    }
  }
};

struct Estimate {
  double slope;
  double doubt;  // what a kink within the step, curvature or rounding may have added
};

class Differences {
 public:
  Differences(const Context& context, const Trial& centre, const Gradients& weights)
      : context_(context), centre_(centre) {
    for (size_t i = 0; i < weights.size(); ++i) {
      weights_.push_back(weights[i] ? to_numbers(*weights[i]) : std::vector<double>());
      values_.push_back(weights[i] ? to_numbers(centre.outputs()[i].values) : weights_.back());
      loss_.add(weights_.back(), values_.back());
    }
  }

  // Nothing where the forward pass is refused or not finite nearby.
  std::optional<Estimate> along(size_t input, const std::vector<double>& direction,
                                double step) const {
    std::array<double, 4> rises;
    constexpr std::array kMultiples = {-2, -1, 1, 2};
    for (size_t i = 0; i < rises.size(); ++i) {
      rises[i] = rise(input, direction, kMultiples[i] * step);
      if (!std::isfinite(rises[i])) return std::nullopt;
    }
    const auto [far_left, left, right, far_right] = rises;
    const double near = (right - left) / (2 * step);
    const double far = (far_right - far_left) / (4 * step);
    // Curvature cancels in this, and a kink at the centre does not.
    const double bend = (4 * (right + left) - (far_right + far_left)) / (2 * step);
    return Estimate{near,
                    2 * (std::fabs(far - near) + std::fabs(bend)) + kNoise * loss_.size / step};
  }

 private:
  double rise(size_t input, const std::vector<double>& direction, double step) const {
    Launch launch = widened_launch(context_);
    Tensor& moved = launch.inputs[input];
    moved = transform(moved, moved.dtype, [&](int64_t first, std::span<double> numbers) {
      for (double& number : numbers) number += step * direction[first++];
    });
    const Trial trial(context_, context_.operation.subject(), Side::subject, std::move(launch));
    if (!trial.ok() || trial.outputs().size() != weights_.size()) return NAN;
    double sum = 0;
    for (size_t i = 0; i < weights_.size(); ++i) {
      if (weights_[i].empty()) continue;
      if (trial.outputs()[i].values.shape != centre_.outputs()[i].values.shape) return NAN;
      const std::vector<double> values = to_numbers(trial.outputs()[i].values);
      for (size_t k = 0; k < values.size(); ++k) {
        // An output that is infinite on both sides, as under a mask, has not moved.
        if (values[k] != values_[i][k]) sum += weights_[i][k] * (values[k] - values_[i][k]);
      }
    }
    return sum;
  }

  const Context& context_;
  const Trial& centre_;
  std::vector<std::vector<double>> weights_;
  std::vector<std::vector<double>> values_;
  Sum loss_;
};

// pass, mismatch, or unchecked where no step gives a slope that can be trusted.
Outcome check_direction(const Context& context, const Trial& centre, const Differences& differences,
                        size_t input, int number) {
  const Key key = derive_key(derive_key(context.key, "direction", number), "input", input);
  const std::vector<double> direction =
      MatrixStructure(widened_launch(context).inputs[input]).direction(key);
  const std::optional<Tensor>& gradient = centre.gradients()[input];
  const std::string name = "gradient of " + context.input_name(input);
  if (gradient && gradient->shape != context.inputs[input].spec.shape) {
    return mismatch(Kind::shape, Stage::backward,
                    fmt::format("{} has shape {}", name, shape_text(gradient->shape)));
  }
  Sum claimed;
  if (gradient) {
    const std::vector<double> numbers = to_numbers(*gradient);
    if (numbers.size() != direction.size()) {
      return mismatch(Kind::dtype, Stage::backward,
                      fmt::format("{} has dtype {}", name, info(gradient->dtype).name));
    }
    claimed.add(numbers, direction);
  }

  Outcome outcome{.verdict = Verdict::unchecked};
  double found_gap = INFINITY;
  for (const double step : kSteps) {
    const auto estimate = differences.along(input, direction, step);
    if (!estimate) continue;
    const double scale = std::max(claimed.size, std::fabs(estimate->slope));
    const double gap = std::fabs(estimate->slope - claimed.value);
    const bool sharp = estimate->doubt <= 100 * kTolerance * scale || estimate->doubt < 1e-7;
    if (!sharp) continue;
    // A step that could not have seen an earlier step's gap does not overrule it.
    if (gap <= kTolerance * scale + estimate->doubt && !(estimate->doubt > found_gap / 4))
      return {};
    if (outcome.verdict == Verdict::mismatch) continue;
    found_gap = gap;
    const Kind kind = !gradient            ? Kind::structure
                      : std::isfinite(gap) ? Kind::value
                                           : Kind::nonfinite;
    outcome = mismatch(
        kind, Stage::backward,
        fmt::format("{} {} along a random direction, where finite differences give "
                    "{:.8g} (step {:g}, uncertain by {:.2g})",
                    name, gradient ? fmt::format("gives {:.8g}", claimed.value) : "is missing",
                    estimate->slope, step, estimate->doubt));
    const auto& [low, high, either_sign, whole] = kDirectionRecipe;
    add_detail(outcome.details, "differences",
               to_text({{"step", step},
                        {"slope", estimate->slope},
                        {"doubt", estimate->doubt},
                        {"tolerance", kTolerance},
                        {"key", key},
                        {"recipe", {low, high, either_sign, whole}}}));
  }
  return outcome;
}

// Such as a padding row that gets no gradient: then the reference's backward says the same.
// Nothing if no independent reference serves.
std::optional<bool> is_by_design(const Context& context, const Trial& centre) {
  if (context.oracle.is_subjects_function()) {
    Context quiet = context;
    quiet.observer = nullptr;
    const Outcome judged = check_accuracy(quiet);
    if (judged.verdict == Verdict::unchecked) return std::nullopt;
    return judged.verdict == Verdict::pass && judged.reference == "exact";
  }
  Launch launch = widened_launch(context);
  launch.observed = centre.execution();
  Trial reference(context, context.operation.reference(), Side::reference, std::move(launch));
  reference.backward();
  if (!reference.ok()) return std::nullopt;
  Comparison comparison(context, centre, reference, {{Standard::tolerance, 1e-9, 1e-6}});
  return comparison.outputs_agree() && comparison.gradients_agree();
}

bool reference_differentiates(const Context& context) {
  if (context.operation.traits().random) return false;
  Trial reference(context, context.operation.reference(), Side::reference, widened_launch(context));
  reference.backward();
  return reference.ok() &&
         std::any_of(reference.gradients().begin(), reference.gradients().end(),
                     [](const auto& found) { return found && magnitudes(*found).largest > 0; });
}

}  // namespace

Outcome check_gradient(const Context& context) {
  // Float64 copies of all tensors, twice over.
  context.host.reserve(context.predicted_bytes *= 6);
  Trial centre(context, context.operation.subject(), Side::subject, widened_launch(context));
  const Gradients weights = centre.output_gradients();
  centre.backward_sparing_outputs(weights);
  if (!centre.ok()) {
    plain_run(context);
    return skipped(fmt::format("the call does not run in float64: {}", centre.refusal().what()));
  }
  if (!centre.differentiated() && !reference_differentiates(context)) {
    return skipped("the call has no gradient");
  }
  if (!centre.differentiated()) {
    return mismatch(Kind::structure, Stage::backward, "the result is cut off from the graph");
  }
  for (size_t i = 0; i < weights.size(); ++i) {
    const DType dtype = centre.outputs()[i].values.dtype;
    if (weights[i] && widened(dtype) != dtype) return skipped("the result is not float64");
  }

  const Differences differences(context, centre, weights);
  Outcome total{.message = "against finite differences in float64"};
  for (size_t input = 0; input < context.inputs.size(); ++input) {
    // For the accuracy check, only what its reference has not judged.
    const bool judged =
        !context.unreferenced.empty() && std::ranges::count(context.unreferenced, input) == 0;
    if (!centre.needs_gradient(input) || judged) continue;
    int agreed = 0;
    for (int number = 0; number < kDirections; ++number) {
      Outcome outcome = check_direction(context, centre, differences, input, number);
      agreed += outcome.verdict == Verdict::pass;
      if (outcome.verdict != Verdict::mismatch) continue;
      const std::optional<bool> meant =
          context.unreferenced.empty() ? is_by_design(context, centre) : false;
      if (meant == true) {
        return skipped("the reference's gradient also differs from the derivative, by design");
      }
      if (!meant && context.oracle.is_subjects_function() &&
          parse_json(outcome.details)["differences"]["slope"] == 0) {
        return {Verdict::unchecked, std::nullopt, Stage::backward, Side::reference,
                "a step function has a gradient, and nothing says which estimator is meant"};
      }
      add_detail(outcome.details, "input", std::to_string(input));
      outcome.gradients_compared = total.gradients_compared + 1;
      return outcome;
    }
    total.gradients_compared += agreed > 0;
    if (agreed == 0) add_note(total, "the call is not smooth in " + context.input_name(input));
  }
  if (total.gradients_compared == 0) total.verdict = Verdict::unchecked;
  return total;
}

}  // namespace opdiff
