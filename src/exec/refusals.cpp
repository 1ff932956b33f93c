// Whose fault it is when a side raises. trial.h declares these.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "exec/trial.h"

namespace opdiff {
namespace {

// The precisions of the call's floating-point tensors and dtype arguments.
std::set<DType> precisions(const Case& call) {
  std::set<DType> found;
  const auto add = [&](std::optional<DType> dtype) {
    if (dtype && is_inexact(*dtype)) found.insert(info(*dtype).part);
  };
  for (const TensorSpec& tensor : call.tensors) add(tensor.dtype);
  for (const Argument& argument : call.arguments) {
    if (const auto* type = argument.value.as<TypeName>()) add(dtype_named(type->name));
  }
  return found;
}

bool mentions(std::string_view message, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return contains(message, word); });
}

// The same kernel takes the call in float64, and nothing else can say whether it is legal.
Outcome refused_by_itself(const Trial& subject) {
  Outcome outcome = refused(subject);
  if (precisions(subject.context().call).size() > 1 || contains(outcome.message, "overflow")) {
    outcome.verdict = Verdict::invalid;
    outcome.side = Side::both;
  } else if (mentions(outcome.message, {"dtype", "scalar type", "ScalarType", "Float", "Half",
                                        "Double", "float", "half", "double"})) {
    outcome.verdict = Verdict::unsupported;
  }
  return outcome;
}

}  // namespace

Outcome refused(const Refusal& refusal, Stage stage, std::optional<Side> side) {
  // By Refusal::Reason.
  constexpr std::array kVerdicts = {Verdict::error,     Verdict::invalid,     Verdict::unsupported,
                                    Verdict::unchecked, Verdict::oom,         Verdict::crash,
                                    Verdict::skipped,   Verdict::error,       Verdict::unsupported,
                                    Verdict::invalid,   Verdict::unsupported, Verdict::crash};
  // Like a line that does not parse, these are slips in the user's file.
  if (refusal.reason == Refusal::unknown_name || refusal.reason == Refusal::bad_name) {
    stage = Stage::parse;
  }
  Outcome outcome{kVerdicts[refusal.reason], std::nullopt, stage, side, refusal.what()};
  if (refusal.reason == Refusal::device_fault) outcome.reason = Reason::device_fault;
  return outcome;
}

Outcome refused(const Trial& trial) {
  return refused(trial.refusal(), trial.stage(), trial.side());
}

Outcome both_refuse(const Trial& subject, const Refusal& reference) {
  if (subject.refusal().reason != Refusal::raised) return refused(subject);
  const bool absent = reference.reason == Refusal::no_reference;
  const std::string_view own = subject.refusal().what();
  Outcome outcome{
      Verdict::invalid, std::nullopt, subject.stage(), absent ? Side::subject : Side::both,
      fmt::format("{}\n{}: {}", own,
                  absent ? "Nothing says that the call is legal" : "The reference refuses too",
                  reference.what())};
  if (contains(own, "\n")) add_text_detail(outcome.details, "subject_error", own);
  return outcome;
}

Outcome refused_unlike_float64(const Trial& subject, Backend& baseline) {
  if (subject.refusal().reason != Refusal::raised) return refused(subject);
  const Context& context = subject.context();
  Trial as_written(context, baseline, Side::reference, standard_launch(context));
  if (subject.stage() == Stage::backward) as_written.backward();
  // A baseline that merely lacks the kernel has nothing against the call.
  if (as_written.ok() || as_written.refusal().reason == Refusal::unsupported) {
    return refused(subject);
  }
  return context.oracle.is_same_kernel() ? refused_by_itself(subject)
                                         : both_refuse(subject, as_written.refusal());
}

Outcome judge_refusal(const Trial& subject) {
  if (subject.refusal().reason != Refusal::raised) return refused(subject);
  const Context& context = subject.context();
  const bool wide = context.oracle.widened;
  Backend& backend = context.operation.reference();
  Trial reference(context, backend, Side::reference,
                  wide ? widened_launch(context) : standard_launch(context));
  if (subject.stage() == Stage::backward) reference.backward();
  if (!reference.ok()) return both_refuse(subject, reference.refusal());
  return wide ? refused_unlike_float64(subject, backend) : refused(subject);
}

}  // namespace opdiff
