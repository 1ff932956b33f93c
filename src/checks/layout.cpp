#include "checks/layout.h"

#include <fmt/format.h>

#include <algorithm>

#include "case/extents.h"
#include "checks/checks.h"
#include "checks/comparison.h"
#include "exec/unspecified.h"
#include "tensor/access.h"
#include "tensor/guarded.h"

namespace opdiff {
namespace {

// One backend on views against the same backend on contiguous tensors.
Outcome compare_layouts(const Context& context, Backend& backend, Side side, Layout of_gradients,
                        const std::vector<Layout>& of_inputs, UnspecifiedOutputs& unspecified) {
  const auto launch = [&] {
    Launch made = standard_launch(context);
    for (size_t i = 0; i < made.inputs.size(); ++i) {
      made.inputs[i] = convert(made.inputs[i], made.inputs[i].dtype);
      // A tensor that needs a gradient is copied before a write, which would undo its layout.
      if (context.parameter(i).may_change) made.needs_gradient[i] = false;
    }
    return made;
  };
  Trial plain(context, backend, side, launch());
  plain.backward_sparing_outputs();
  if (!plain.ok()) return skipped(plain.refusal().what());

  Launch views = launch();
  std::vector<GuardedTensor> guarded;
  for (size_t i = 0; i < views.inputs.size(); ++i) {
    views.inputs[i] = guarded.emplace_back(views.inputs[i], of_inputs[i]).view();
  }
  Trial trial(context, backend, side, std::move(views));
  if (!trial.ok()) return refused(trial);
  unspecified.leave_out(trial, plain);
  Comparison comparison(context, trial, plain, {context.standard, &backend});
  if (!comparison.outputs_agree()) return comparison.outcome();

  Gradients gradients = trial.output_gradients();
  for (auto& gradient : gradients) {
    if (gradient) gradient = guarded.emplace_back(*gradient, of_gradients).view();
  }
  trial.backward(gradients);
  if (!trial.ok()) return comparison.counted(refused(trial));
  if (auto changed = find_changed_input(context, trial)) return comparison.counted(*changed);
  if (!comparison.gradients_agree()) return comparison.outcome();
  for (size_t i = 0; i < guarded.size(); ++i) {
    if (const auto byte = guarded[i].find_stray_write()) {
      const std::string owner =
          i < context.inputs.size() ? context.input_name(i) : "an output gradient";
      Outcome outcome = mismatch(
          Kind::input_changed, trial.stage(),
          fmt::format("a stray write beside the elements of {}, at byte {}", owner, *byte));
      add_detail(outcome.details, "stray_byte", std::to_string(*byte));
      return comparison.counted(outcome);
    }
  }
  return comparison.outcome();
}

}  // namespace

Outcome try_layouts(const Context& plain, std::vector<Layout> of_inputs, Layout of_gradients,
                    UnspecifiedOutputs& unspecified) {
  Context context = plain;
  for (size_t i = 0; i < context.inputs.size(); ++i) {
    if (of_inputs[i] != Layout::broadcast) continue;
    Input& input = context.inputs[i];
    // Repeated values would break an index's or a matrix's structure, and make writes collide.
    if (input.values || !context.parameter(i).free || context.parameter(i).may_change) {
      of_inputs[i] = Layout::contiguous;
    } else {
      input.values = repeat_first_slice(input.make());
      input.spec.strides.clear();
    }
  }
  if (of_gradients == Layout::broadcast) {
    context.edit_gradient = [](size_t, Tensor& gradient) {
      gradient = convert(repeat_first_slice(gradient), gradient.dtype);
    };
  }
  Operation& operation = context.operation;
  Outcome outcome = compare_layouts(context, operation.subject(), Side::subject, of_gradients,
                                    of_inputs, unspecified);
  if (!is_finding(outcome) || outcome.kind == Kind::input_changed) return outcome;
  // Where the reference cares about the layout too, so may the subject.
  const Outcome theirs = compare_layouts(context, operation.reference(), Side::reference,
                                         of_gradients, of_inputs, unspecified);
  const bool independent = !context.oracle.is_subjects_function();
  const bool cares =
      theirs.verdict == Verdict::error || (independent && theirs.verdict == Verdict::mismatch);
  return cares ? skipped("the reference depends on the layout too") : outcome;
}

Outcome check_layout(const Context& context) {
  if (context.inputs.empty()) return skipped("the call takes no tensor");
  if (context.operation.traits().sees_layout) return skipped("the layout is part of its meaning");
  bool has_channels = highest_rank(context.call) > 2;
  {
    const Trial plain = plain_run(context);
    if (plain.execution()->drew_random || context.operation.traits().random) {
      return skipped("a random operator may draw in the order of memory");
    }
    for (const Output& output : plain.outputs()) {
      has_channels |= output.differentiable && output.values.shape.size() > 2;
    }
  }
  // Both sides' buffers may be strided copies.
  context.host.reserve(context.predicted_bytes *= 2);
  UnspecifiedOutputs unspecified;
  Outcome total;
  std::vector<std::string_view> tried;
  for (size_t number = 0; number < kLayoutNames.size(); ++number) {
    const auto layout = static_cast<Layout>(number);
    // Repeated values are ties, which two kernels may break differently.
    if (layout == Layout::broadcast && context.operation.traits().follows) continue;
    if (layout == Layout::channels_last && !has_channels) continue;
    Outcome outcome =
        try_layouts(context, std::vector(context.inputs.size(), layout), layout, unspecified);
    if (outcome.verdict == Verdict::skipped || outcome.verdict == Verdict::unsupported) continue;
    if (!add_variant(total, std::move(outcome), fmt::format("{} tensors", name_of(layout)))) {
      add_text_detail(total.details, "layout", name_of(layout));
      return total;
    }
    tried.push_back(name_of(layout));
  }
  if (total.outputs_compared == 0) return skipped("the call gives nothing to compare");
  add_note(total, fmt::format("layouts: {}", fmt::join(tried, ", ")));
  return total;
}

}  // namespace opdiff
