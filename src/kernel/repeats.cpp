#include "kernel/repeats.h"

#include <fmt/format.h>

#include "checks/comparison.h"
#include "compare/screen.h"
#include "kernel/operation.h"
#include "tensor/access.h"

namespace opdiff {
namespace {

std::optional<Outcome> find_overwritten(const Trial& trial, Held what, size_t index,
                                        const Tensor& was, const std::string& complaint) {
  if (was.data == nullptr) return std::nullopt;
  const Tensor is = held_now(trial, what, index);
  if (is.shape != was.shape || is.dtype != was.dtype || same_bits(is, was)) return std::nullopt;
  const Errors errors = scan(is, was, nullptr, [](const Element& e) { return !e.same_bits; });
  const int64_t first = errors.first_bad;
  Outcome outcome =
      mismatch(what == Held::output_gradient ? Kind::input_changed : Kind::value,
               what == Held::output ? Stage::forward : Stage::backward,
               fmt::format("{}: {} of {} elements, first at {} (was {}, is {})", complaint,
                           errors.bad, errors.elements, shape_text(unravel(first, is.shape)),
                           element_text(was, first), element_text(is, first)));
  if (PassObserver* observer = trial.context().observer) {
    observer->disagree(trial, trial, outcome, {std::nullopt, {first}});
  }
  return outcome;
}

}  // namespace

Outcome check_interleaved(const Context& context) {
  Backend& subject = context.operation.subject();
  const Trial alone = plain_run(context);
  if (auto changed = find_changed_input(context, alone)) return *changed;
  const Gradients weights = alone.output_gradients();
  for (size_t i = 0; alone.differentiated() && i < weights.size(); ++i) {
    if (!weights[i]) continue;
    if (auto found = find_overwritten(alone, Held::output_gradient, i, *weights[i],
                                      "backward changed the output's gradient")) {
      return *found;
    }
  }

  const Key key = derive_key(context.key, "another call");
  Context other = context.with_call(context.call, context.operation.inputs(context.call, key));
  other.key = key;
  Trial first(context, subject, Side::subject, standard_launch(context));
  if (!first.ok()) return refused(first);
  Trial second(other, subject, Side::subject, standard_launch(other));
  if (!second.ok()) return skipped(second.refusal().what());
  for (size_t i = 0; i < first.outputs().size(); ++i) {
    if (auto found = find_overwritten(first, Held::output, i, first.outputs()[i].values,
                                      "a later call overwrote the result")) {
      return *found;
    }
  }
  first.backward();
  if (!first.ok()) return refused(first);
  Comparison comparison(context, first, alone, {context.standard, &subject});
  if (comparison.outputs_agree()) comparison.gradients_agree();
  Outcome total;
  if (!add_variant(total, comparison.outcome(), "another call between forward and backward"))
    return total;

  // As with `retain_graph`. To refuse that is no wrong answer.
  Trial again(context, context.operation.backend("subject:twice"), Side::subject,
              standard_launch(context));
  again.backward();
  if (again.ok() && again.differentiated()) {
    Comparison repeated(context, again, alone, {context.standard, &subject});
    if (!repeated.gradients_agree()) {
      add_variant(total, repeated.outcome(), "a second backward through one graph");
      return total;
    }
  }

  second.backward();
  for (size_t i = 0; i < first.gradients().size(); ++i) {
    if (!first.gradients()[i]) continue;
    if (auto found = find_overwritten(
            first, Held::gradient, i, *first.gradients()[i],
            "a later backward overwrote the gradient of " + context.input_name(i))) {
      return *found;
    }
  }
  return total;
}

}  // namespace opdiff
