// The checks `second_order` and `forward_mode`: which derivatives they ask for.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "checks/checks.h"
#include "checks/comparison_rules.h"
#include "checks/derivative.h"
#include "tensor/access.h"

namespace opdiff {
namespace {

constexpr size_t kMostMovedAlone = 3;
// Of a case's usual memory: each number has its estimates beside it, in float64.
constexpr double kDerivativesMemory = 20;

// With contiguous inputs, and typical values where no step can be taken.
Context movable(const Context& context) {
  Context plain = context;
  for (Input& input : plain.inputs) {
    const Tensor values = input.make();
    input.spec.strides.clear();
    input.spec.offset = 0;
    input.values = convert(values, values.dtype);
    if (context.rules == nullptr || !is_inexact(values.dtype)) continue;
    const std::vector<double> typical =
        to_numbers(random_tensor(values.dtype, values.shape, input.recipe, input.key));
    input.values = transform(values, values.dtype, [&](int64_t at, std::span<double> numbers) {
      for (double& x : numbers) {
        if (!(std::fabs(x) <= kLargestMoved)) x = typical[at];
        ++at;
      }
    });
  }
  return plain;
}

double dot(const Tensor& a, const Tensor& b, double& size) {
  const std::vector<double> x = to_numbers(a);
  const std::vector<double> y = to_numbers(b);
  double sum = 0;
  for (size_t i = 0; i < std::min(x.size(), y.size()); ++i) {
    sum += x[i] * y[i];
    size = std::hypot(size, x[i] * y[i]);
  }
  return sum;
}

class HigherOrder {
 public:
  // Throws Concluded if there is nothing to differentiate.
  HigherOrder(const Context& context, bool forward_mode)
      : context_(movable(context)),
        forward_mode_(forward_mode),
        backend_(context.operation.backend(forward_mode ? "tangents" : "gradients")),
        own_(context_, backend_, Side::subject, standard_launch(context_)) {
    if (!own_.ok()) throw Concluded{judge_refusal(own_)};
    for (size_t i = 0; i < context_.inputs.size(); ++i) {
      if (own_.needs_gradient(i)) inputs_.push_back(i);
    }
    for (size_t i = 0; i < own_.outputs().size(); ++i) {
      const Output& output = own_.outputs()[i];
      if (output.differentiable && output.values.size() > 0) outputs_.push_back(i);
    }
    if (inputs_.empty() || outputs_.empty()) throw Concluded{skipped("the call has no gradient")};
    const auto is_narrow = [](const Input& x) { return widened(x.spec.dtype) != x.spec.dtype; };
    if (std::ranges::any_of(context_.inputs, is_narrow)) {
      widened_.emplace(context_, backend_, Side::subject, widened_launch(context_));
    }
    if (!wide().ok()) {
      throw Concluded{
          skipped(fmt::format("the call does not run in float64: {}", wide().refusal().what()))};
    }
    for (const size_t i : outputs_) {
      const Tensor& own = own_.outputs()[i].values;
      if (i >= wide().outputs().size() || wide().outputs()[i].values.dtype != widened(own.dtype) ||
          wide().outputs()[i].values.shape != own.shape) {
        throw Concluded{skipped("the result is not float64")};
      }
    }
  }

  // All inputs move together, and then each alone: a formula has a case for each that is missing.
  Outcome run() {
    std::vector<std::vector<size_t>> sets = {inputs_};
    for (size_t i = 0; inputs_.size() > 1 && i < std::min(inputs_.size(), kMostMovedAlone); ++i) {
      sets.push_back({inputs_[i]});
    }
    Outcome total{.message = "against finite differences in float64"};
    std::optional<Outcome> lacking;
    for (const std::vector<size_t>& moving : sets) {
      for (int order = forward_mode_ ? 1 : 2; order <= 2; ++order) {
        Outcome outcome = judge_derivative(
            context_, forward_mode_ ? tangents(moving, order) : second_gradients(moving),
            {wide(), own_});
        const bool nested = forward_mode_ && order == 2;
        if (nested && outcome.verdict == Verdict::error) {
          add_variant(total, std::move(outcome), "tangents of tangents");
          return confirmed(std::move(total), moving);
        }
        if (is_finding(outcome)) return confirmed(std::move(outcome), moving);
        total.gradients_compared += outcome.gradients_compared;
        if (outcome.verdict == Verdict::pass) continue;
        if (!lacking) {
          add_note(total, fmt::format("not judged for {}: {}",
                                      nested ? "tangents of tangents" : "some inputs",
                                      shorten(first_line(outcome.message), 160)));
          lacking = std::move(outcome);
        }
        break;
      }
    }
    if (total.gradients_compared == 0) return *lacking;
    if (forward_mode_ || context_.rules != nullptr || gradient_is_slope(context_, inputs_)) {
      return total;
    }
    return {Verdict::unchecked, std::nullopt, Stage::backward, Side::reference,
            "the first gradient is no derivative here, so its differences prove nothing"};
  }

 private:
  const Trial& wide() const { return widened_ ? *widened_ : own_; }
  const Tensor& input(size_t i) const { return *context_.inputs[i].values; }

  std::string output_name(size_t i) const {
    return own_.execution()->structure == "_" ? "output" : fmt::format("output {}", i);
  }

  Derivative::Result result_for(std::string name, size_t place) const {
    const Tensor& output = wide().outputs()[outputs_[place]].values;
    return {std::move(name), place, output.shape, output.dtype};
  }

  void add_direction(Derivative& derivative, const std::vector<size_t>& moving) const {
    const Key key = derive_key(context_.key, "direction", derivative.own_dtypes.size());
    Gradients& row = derivative.arrangement.tensors.emplace_back(context_.inputs.size());
    std::vector<DType>& dtypes = derivative.own_dtypes.emplace_back(row.size());
    for (const size_t i : moving) {
      dtypes[i] = input(i).dtype;
      row[i] = coarse_direction(convert(input(i), widened(dtypes[i])), derive_key(key, "input", i));
    }
  }

  Derivative tangents(const std::vector<size_t>& moving, int order) const {
    Derivative derivative{backend_, {outputs_},    {}, std::vector<bool>(context_.inputs.size()),
                          {},       Stage::forward};
    for (int row = 0; row < order; ++row) add_direction(derivative, moving);
    for (size_t place = 0; place < outputs_.size(); ++place) {
      derivative.results.push_back(
          result_for(fmt::format("tangent of {}{}", order == 2 ? "the tangent of " : "",
                                 output_name(outputs_[place])),
                     place));
    }
    return derivative;
  }

  // The Hessian is symmetric, so the gradient of the gradients along a direction is their slope.
  // The gradient of an output's gradient is that output's slope.
  Derivative second_gradients(const std::vector<size_t>& moving) const {
    Derivative derivative{context_.operation.backend("gradients"),
                          {outputs_, std::vector<Gradients>(1)},
                          std::vector<std::vector<DType>>(1),
                          context_.wanted_gradients(),
                          {},
                          Stage::backward};
    for (const size_t i : inputs_) {
      derivative.results.push_back({"second gradient of " + context_.input_name(i),
                                    outputs_.size() + i, input(i).shape, widened(input(i).dtype),
                                    MatrixStructure(input(i))});
    }
    for (size_t place = 0; place < outputs_.size(); ++place) {
      const size_t i = outputs_[place];
      const Tensor& output = wide().outputs()[i].values;
      const Tensor drawn = random_tensor(output.dtype, output.shape, kOutputGradientRecipe,
                                         output_gradient_key(context_, i));
      derivative.arrangement.tensors[0].emplace_back(
          transform(drawn, drawn.dtype, [](int64_t, std::span<double> numbers) {
            for (double& x : numbers) x = round_to(DType::bfloat16, x);
          }));
      derivative.own_dtypes[0].push_back(own_.outputs()[i].values.dtype);
      derivative.results.push_back(
          result_for("gradient of the gradient of " + output_name(i), place));
    }
    add_direction(derivative, moving);
    return derivative;
  }

  // Whether backward gives the slope of the call's own results.
  bool gradient_is_slope(const Context& context, const std::vector<size_t>& moving) const {
    Derivative derivative = second_gradients(moving);
    const Gradients direction = derivative.arrangement.tensors.back();
    derivative.arrangement.tensors.pop_back();
    const auto at = [&](double step) {
      Launch launch = widened_launch(context);
      launch.arrangement = derivative.arrangement;
      for (const size_t i : moving) move_along(launch.inputs[i], *direction[i], step);
      return Trial(context, derivative.backend, Side::subject, std::move(launch));
    };
    constexpr double kStep = 0x1p-23;
    const std::array trials = {at(0), at(-kStep), at(kStep)};
    if (!std::ranges::all_of(trials, &Trial::ok)) return false;
    double gap = 0;
    double size = 1e-3;
    double ignored = 0;
    for (const size_t i : moving) {
      gap += dot(trials[0].outputs()[outputs_.size() + i].values, *direction[i], size);
    }
    for (size_t place = 0; place < outputs_.size(); ++place) {
      const Tensor& weights = *derivative.arrangement.tensors[0][place];
      gap -= (dot(trials[2].outputs()[place].values, weights, ignored) -
              dot(trials[1].outputs()[place].values, weights, ignored)) /
             (2 * kStep);
    }
    return !(std::fabs(gap) > 1e-4 * size);
  }

  // A padding row, a straight-through estimator and an eigenvector's phase have a gradient that is
  // not their slope, and the reference's says the same.
  Outcome confirmed(Outcome finding, const std::vector<size_t>& moving) const {
    Context quiet = context_;
    quiet.observer = nullptr;
    if (context_.rules == nullptr && !gradient_is_slope(quiet, moving)) {
      const Verdict first = check_accuracy(quiet).verdict;
      if (first == Verdict::pass) {
        return skipped("the reference's gradient also differs from the derivative, by design");
      }
      if (first == Verdict::unchecked && context_.oracle.is_subjects_function()) {
        return {Verdict::unchecked, std::nullopt, finding.stage, Side::reference,
                "the first gradient is no derivative, and nothing says whether that is meant"};
      }
      add_note(finding, "the first gradient is no derivative either");
    }
    if (moving.size() == inputs_.size()) return finding;
    Outcome total;
    add_variant(total, std::move(finding), "only " + context_.input_name(moving[0]) + " moving");
    return total;
  }

  Context context_;
  bool forward_mode_;
  Backend& backend_;
  Trial own_;
  std::optional<Trial> widened_;
  std::vector<size_t> inputs_;  // those that have derivatives
  std::vector<size_t> outputs_;
};

Outcome check_higher_order(const Context& context, bool forward_mode) {
  context.host.reserve(context.predicted_bytes * kDerivativesMemory);
  if (context.rules != nullptr) {
    const Trial plain(context, context.operation.subject(), Side::subject,
                      standard_launch(context));
    if (!plain.ok() || !context.rules->judges_gradients(plain, plain)) {
      return skipped("derivatives are a convention at these values");
    }
  }
  return HigherOrder(context, forward_mode).run();
}

}  // namespace

Outcome check_second_order(const Context& context) {
  return check_higher_order(context, /*forward_mode=*/false);
}

Outcome check_forward_mode(const Context& context) {
  return check_higher_order(context, /*forward_mode=*/true);
}

}  // namespace opdiff
