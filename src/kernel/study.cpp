// What a record would say of an operator, learned from a kernel's example. tester.h declares these.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.h"
#include "case/printer.h"
#include "checks/comparison.h"
#include "compare/screen.h"
#include "kernel/tester.h"
#include "tensor/access.h"

namespace opdiff {
namespace {

Trial differentiated(const Context& context, Side side, std::vector<bool> wanted) {
  Launch launch = standard_launch(context);
  launch.needs_gradient = std::move(wanted);
  Operation& operation = context.operation;
  Trial trial(context, side == Side::subject ? operation.subject() : operation.reference(), side,
              std::move(launch));
  trial.backward();
  return trial;
}

bool has_same_outputs(const Trial& trial, const Trial& other) {
  return trial.ok() &&
         std::ranges::equal(trial.outputs(), other.outputs(), [](const Output& a, const Output& b) {
           return a.kind != Output::tensor ||
                  (a.values.shape == b.values.shape && a.values.dtype == b.values.dtype &&
                   same_bits(a.values, b.values));
         });
}

bool has_graph(const Trial& trial) { return trial.ok() && trial.differentiated(); }

}  // namespace

bool KernelTester::gives(const Trial& trial, bool infinity) {
  return std::ranges::any_of(trial.outputs(), [&](const Output& output) {
    const Tensor& values = output.values;
    if (output.kind == Output::unspecified || !is_inexact(values.dtype)) return false;
    BlockAccess access(values);
    for (int64_t at = 0; at < values.size(); at += kBlock) {
      const int64_t count = std::min(kBlock, values.size() - at);
      const std::span numbers(access.numbers(at, count), size_t(count * parts_of(values.dtype)));
      if (std::ranges::any_of(numbers,
                              [&](double x) { return infinity ? std::isinf(x) : std::isnan(x); })) {
        return true;
      }
    }
    return false;
  });
}

// Those that the example asks for, and any other that a backward of the subject's own gives.
void KernelTester::choose_gradients() {
  std::vector<TensorSpec>& tensors = example_.call.tensors;
  for (TensorSpec& tensor : tensors) tensor.stop_gradient |= options_.settings.forward_only;
  if (options_.settings.forward_only) return;
  const Context context = context_for(example_.call, true);
  const std::vector<bool> asked = context.wanted_gradients();
  std::vector<bool> wanted = asked;
  for (size_t i = 0; i < tensors.size(); ++i) {
    wanted[i] = asked[i] || (example_.has_own_backward && has_autograd(tensors[i].dtype) &&
                             !context.parameter(i).may_change &&
                             draws_.source(i).way != ExampleDraws::resampled);
  }
  if (wanted != asked) {
    const Trial subject = differentiated(context, Side::subject, wanted);
    const Trial reference = differentiated(context, Side::reference, wanted);
    for (size_t i = 0; i < tensors.size(); ++i) {
      const bool judged = !has_reference() || (has_graph(reference) && reference.gradients()[i]);
      wanted[i] = asked[i] ||
                  (wanted[i] && judged && has_graph(subject) && is_nonzero(subject.gradients()[i]));
      tensors[i].stop_gradient = !wanted[i];
    }
  }
  if (!has_gradients()) {
    if (std::ranges::any_of(tensors, has_autograd, &TensorSpec::dtype)) {
      notes_.emplace_back("forward only: no tensor of the example needs a gradient");
    }
    return;
  }
  const Trial subject = differentiated(context, Side::subject, wanted);
  const Trial reference = differentiated(context, Side::reference, wanted);
  referenced_ = has_graph(reference);
  if (!referenced_ || !has_graph(subject)) return;
  for (size_t i = 0; i < std::min(subject.outputs().size(), reference.outputs().size()); ++i) {
    if (subject.outputs()[i].differentiable == reference.outputs()[i].differentiable) continue;
    // The main result must not lose its graph unnoticed.
    if (i == 0 && reference.outputs()[i].differentiable) continue;
    operation_.constant_outputs.insert(i);
    notes_.push_back(
        fmt::format("output {} gets no gradient, since only one side has a graph for it", i));
  }
}

void KernelTester::try_float64() {
  const Context context = context_for(example_.call, true);
  operation_.subject_runs_widened = true;
  Trial narrow(context, operation_.subject(), Side::subject, standard_launch(context));
  Trial wide(context, operation_.subject(), Side::subject, widened_launch(context));
  operation_.subject_runs_widened = false;
  if (!narrow.ok() || !wide.ok()) return;
  Comparison comparison(context, narrow, wide,
                        {.standard = {Standard::tolerance, 0.1, 0.1}, .baseline_widened = true});
  takes_float64_ =
      comparison.outputs_agree() && std::ranges::all_of(wide.outputs(), [](const Output& output) {
        return !output.differentiable || widened(output.values.dtype) == output.values.dtype;
      });
  operation_.subject_runs_widened = takes_float64_ && !has_reference();
}

// A kernel need not be finer than its reference, which may say `x.float()` of float64.
void KernelTester::find_narrow_steps() {
  if (!has_reference() ||
      std::ranges::count(example_.call.tensors, DType::float64, &TensorSpec::dtype) == 0)
    return;
  const Context context = context_for(example_.call, false);
  const Trial plain(context, operation_.reference(), Side::reference, standard_launch(context));
  const Trial wide(context, operation_.reference(), Side::reference, widened_launch(context));
  if (!plain.ok() || !wide.ok()) return;
  Comparison comparison(context, plain, wide, {.baseline_widened = true});
  if (!comparison.outputs_agree() && comparison.outcome().kind == Kind::precision)
    steps_in_ = DType::float32;
}

// The usual range if it is legal, or else the example's, or else its very values.
void KernelTester::choose_values() {
  const Context own = context_for(example_.call, true);
  const Trial plain = ask_judge(own);
  if (!plain.ok()) return;
  random_ = plain.execution()->drew_random;
  gives_nan_ = gives(plain, /*infinity=*/false);
  const bool gives_infinity = gives(plain, /*infinity=*/true);
  for (size_t i = 0; i < own.inputs.size(); ++i) {
    ExampleDraws::Source& source = draws_.source(i);
    if (source.way != ExampleDraws::uniform || !is_inexact(own.inputs[i].spec.dtype)) continue;
    Context tried = own;
    tried.inputs[i].values.reset();
    const auto is_legal = [&](const Recipe& recipe) {
      tried.inputs[i].recipe = recipe;
      const Trial trial = ask_judge(tried);
      return trial.ok() && (gives_nan_ || !gives(trial, false)) &&
             (gives_infinity || !gives(trial, true));
    };
    // A buffer of zeros that the reference never reads may be one that the subject adds to.
    if (own.parameter(i).may_change && source.range.low == source.range.high &&
        has_same_outputs(ask_judge(tried), plain)) {
      source.way = ExampleDraws::confined;
      source.recipe = source.range;
      continue;
    }
    // A few draws may all have the example's sign.
    if (is_legal(source.recipe) && (source.range.low < 0 || is_legal({-1, -0.01}))) continue;
    source.recipe = source.range;
    if (!is_legal(source.range)) source.way = ExampleDraws::unchanged;
    notes_.push_back(fmt::format("{} keeps the example's {}, since others are not legal",
                                 own.input_name(i),
                                 source.way == ExampleDraws::unchanged ? "values" : "range"));
  }
}

void KernelTester::study_example() {
  announce({{Probe::example, dimensions_.of_example()}, Fate::idle, "the example", example_.call});
  try {
    choose_values();
    choose_gradients();
    find_narrow_steps();
    if (!referenced_ && (has_gradients() || !has_reference())) try_float64();
  } catch (const Concluded& concluded) {
    // The example's own attempt will show it again.
    if (concluded.outcome.verdict != Verdict::mismatch) throw;
    referenced_ = has_reference();
    return;
  }
  if (referenced_ || !has_gradients()) return;
  notes_.emplace_back(takes_float64_
                          ? "no reference gives gradients, so finite differences judge them"
                          : "no gradient's value is checked: no reference gives one, and the "
                            "subject does not run in float64");
}

void KernelTester::study_extents() {
  if (std::exchange(knows_extents_, true)) return;
  const auto legal = [&](const Extents& extents) -> std::optional<bool> {
    const Case call = dimensions_.call_at(extents);
    announce({{Probe::shapes, extents}, Fate::idle, "fresh values", call});
    try {
      return ask_judge(context_for(call, false)).ok();
    } catch (const Refusal&) {
      return std::nullopt;
    } catch (const Concluded& concluded) {
      if (concluded.outcome.verdict == Verdict::crash) throw;
      // A wrong answer is an answer.
      return concluded.outcome.verdict == Verdict::mismatch;
    }
  };
  const std::vector<std::string> stuck =
      dimensions_.learn(draws_.pinned_extents(), legal, has_reference());
  for (const size_t d : dimensions_.free()) {
    const std::vector<Dimension>& members = dimensions_[d].family.members;
    const auto twice = std::ranges::adjacent_find(members, {}, &Dimension::tensor);
    if (twice == members.end() || !example_.axis_names[twice->tensor][twice->axis].empty())
      continue;
    notes_.push_back(fmt::format(
        "the axes of extent {} in one tensor stay equal; name them in dims if they need not",
        dimensions_[d].family.extent));
  }
  if (!stuck.empty()) {
    notes_.push_back(fmt::format("no other legal value was found for {}", fmt::join(stuck, ", ")));
  }
}

}  // namespace opdiff
