#include "check/unspecified.h"

#include <algorithm>

#include "compare/screen.h"

namespace opdiff {

void mark_unspecified(const Trial& trial, const Trial& reference) {
  std::vector<Output>& outputs = trial.execution()->outputs;
  for (size_t i = 0; i < std::min(outputs.size(), reference.outputs().size()); ++i) {
    if (reference.outputs()[i].kind == Output::unspecified) outputs[i].kind = Output::unspecified;
  }
}

void leave_out_unspecified(const Trial& trial, const Trial& baseline) {
  const Context& context = baseline.context();
  const std::vector<Output>& outputs = baseline.outputs();
  const auto same = [](const Output& a, const Output& b) {
    return a.kind == b.kind && a.values.dtype == b.values.dtype &&
           a.values.shape == b.values.shape &&
           (a.kind != Output::tensor || same_bits(a.values, b.values));
  };
  if (outputs.size() < 2 || context.operation.traits().self_reference ||
      std::ranges::equal(trial.outputs(), outputs, same)) {
    return;
  }
  Launch launch = standard_launch(context);
  launch.observed = baseline.execution();
  const Trial reference(context, context.operation.reference(), Side::reference, std::move(launch));
  if (reference.ok() && reference.outputs().size() == outputs.size()) {
    mark_unspecified(baseline, reference);
  }
}

}  // namespace opdiff
