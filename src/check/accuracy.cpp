#include <algorithm>

#include "check/checks.h"
#include "check/differential.h"

namespace opdiff {
namespace {

bool has_narrow_floats(const Case& call) {
  return std::any_of(call.tensors.begin(), call.tensors.end(), [](const TensorSpec& tensor) {
    return widened(tensor.dtype) != tensor.dtype;
  });
}

bool gives_narrow_floats(const Trial& trial) {
  return std::any_of(trial.outputs().begin(), trial.outputs().end(), [](const Output& output) {
    return output.kind != Output::none && widened(output.values.dtype) != output.values.dtype;
  });
}

}  // namespace

Outcome check_accuracy(const Context& context) {
  Operation& operation = context.operation;
  const Traits& traits = operation.traits();
  if (traits.self_reference && context.settings.device == "cpu" && !context.settings.amp &&
      !has_narrow_floats(context.call)) {
    Trial subject(context, operation.subject(), Side::subject, standard_launch(context));
    const Refusal same(Refusal::no_reference,
                       "the reference, this call on the CPU in float64, is the same computation");
    if (!subject.ok() && subject.refusal().reason == Refusal::raised) {
      return {Verdict::invalid, std::nullopt, Stage::forward, Side::both, subject.refusal().what()};
    }
    if (!subject.ok()) return refused(subject);
    if (!gives_narrow_floats(subject)) return unchecked(context, subject, same, Stage::forward);
  }
  // A run in float64 cannot say which dtypes a device should give.
  if (traits.self_reference && context.settings.device != "cpu" && !context.settings.amp) {
    const Trial subject(context, operation.subject(), Side::subject, standard_launch(context));
    const Trial plain(context, operation.reference(), Side::reference, standard_launch(context));
    if (subject.ok() && plain.ok()) {
      Comparison forms(context, subject, plain, {.values = false});
      if (!forms.outputs_agree() && forms.outcome().kind == Kind::dtype) return forms.outcome();
    }
  }
  // The frameworks' autocasts choose different dtypes, so the reference keeps full precision.
  const bool widened = traits.self_reference || context.settings.amp;
  return differential(context,
                      {operation.subject(), operation.reference(), widened, traits.follows});
}

}  // namespace opdiff
