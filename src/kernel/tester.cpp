#include "kernel/tester.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "case/printer.h"
#include "checks/checks.h"
#include "checks/differential.h"
#include "checks/fill_request.h"
#include "checks/layout.h"
#include "exec/footprint.h"
#include "kernel/cancellation.h"
#include "kernel/fills.h"
#include "kernel/repeats.h"
#include "oracles/oracles.h"
#include "os/machine.h"
#include "tensor/access.h"

namespace opdiff {
namespace {

// A whole number of vectors, so that a kernel may still take its fast path.
constexpr int64_t kRowPadding = 16;
constexpr double kFewDrawn = 32;
constexpr double kLargestExponent = 1000;

struct ProbeRow {
  std::string_view check;
  std::string_view name;
};
// By Probe.
constexpr std::array<ProbeRow, kProbeNames.size()> kProbeRows = {{
    {"accuracy", "the example"},
    {"accuracy", "fresh values"},
    {"accuracy", "gaps between the rows"},
    {"layout", ""},
    {"accuracy", ""},
    {"accuracy", ""},
    {"frozen", "some gradients not needed"},
    {"stable", "repeated calls"},
    {"gradient", "finite differences"},
}};

// Keeps its sign, and stays below 1 if it was. An epsilon grows until it shows.
double another_number(double given) {
  return std::fabs(given) < 1e-3 ? std::copysign(0.0625, given) : given * 0.75;
}

}  // namespace

KernelTester::KernelTester(KernelExample example, std::string dtype, Operation& bound,
                           const KernelOptions& options)
    : example_(std::move(example)),
      dtype_(std::move(dtype)),
      options_(options),
      draws_(example_, bound.traits(), options.settings.device == "cpu"),
      operation_(bound, draws_),
      dimensions_(example_, bound.traits()),
      room_(available_memory()) {}

void KernelTester::enter(Stage stage, std::optional<Side> side) {
  if (options_.on_pass && side) options_.on_pass(stage, *side);
}

void KernelTester::reserve(double bytes) {
  if (bytes <= room_) return;
  throw Concluded{
      because(Reason::no_room, Stage::inputs,
              fmt::format("it needs {}, and {} are free", human_bytes(bytes), human_bytes(room_)))};
}

std::string KernelTester::id_of(const KernelVariant& variant) const {
  return variant_text({options_.settings.seed, dtype_, variant});
}

bool KernelTester::has_gradients() const {
  return std::ranges::count(example_.call.tensors, false, &TensorSpec::stop_gradient) > 0;
}

Context KernelTester::context_for(const Case& call, bool own_values) {
  const Key key = hash_bytes(print_case(call), options_.settings.seed);
  // Only what is certain: a product of shapes that happen to broadcast may be far too much.
  const double bytes = bytes_with_result(call, 0);
  reserve(bytes);
  Context context{
      options_.settings,      *this, operation_, call, key, operation_.inputs(call, key),
      tensor_arguments(call), bytes};
  for (size_t i = 0; own_values && i < context.inputs.size(); ++i)
    context.inputs[i].values = example_.values[i];
  context.standard = options_.settings.standard;
  context.oracle = records_oracle(context);
  context.oracle.name = "reference";
  context.seeks_patterns = operation_.traits().reference == ReferenceKind::plugin;
  return context;
}

Trial KernelTester::ask_judge(const Context& context) {
  Launch launch = standard_launch(context);
  launch.needs_gradient.assign(launch.inputs.size(), false);
  return has_reference()
             ? Trial(context, operation_.reference(), Side::reference, std::move(launch))
             : Trial(context, operation_.subject(), Side::subject, std::move(launch));
}

Case KernelTester::call_for(const KernelVariant& variant) const {
  if (variant.extents.size() != dimensions_.size())
    throw UserError("only: that variant is of another example");
  if (variant.probe == Probe::example) return example_.call;
  Case call = dimensions_.call_at(variant.extents);
  if (!is_countable(call))
    throw UserError("a tensor of these extents has too many elements to count");
  if (variant.probe == Probe::scalar) {
    double* number = variant.index < call.arguments.size()
                         ? call.arguments[variant.index].value.as<double>()
                         : nullptr;
    if (number == nullptr) throw UserError("only: that variant is of another example");
    *number = another_number(*number);
  }
  for (TensorSpec& tensor : call.tensors) {
    if (variant.probe != Probe::padded || tensor.shape.size() < 2) continue;
    Shape wider = tensor.shape;
    wider.back() += kRowPadding;
    // So that the leading axes cannot be taken for one.
    ++wider[wider.size() - 2];
    tensor.strides = contiguous_strides(wider);
  }
  return call;
}

const std::vector<EdgeFill>& KernelTester::fills_for(const Context& context,
                                                     const KernelVariant& variant) {
  if (!probed_) {
    const Case call = dimensions_.call_at(dimensions_.of_example());
    const Context usual = context_for(call, false);
    const FillRequest request = fill_request(usual);
    probed_.emplace(FillRequest{probed_inputs_, request.free, request.masks, request.element_wise});
  }
  if (auto key = std::pair(variant.extents, variant.family); key != fills_key_) {
    fills_ = kernel_fills(context, *probed_, draws_, variant.family);
    fills_key_ = std::move(key);
  }
  return fills_;
}

std::vector<std::string> KernelTester::fill_names(const Extents& extents,
                                                  const std::string& family) {
  const KernelVariant variant{Probe::values, extents, family};
  const Case call = call_for(variant);
  std::vector<std::string> names;
  try {
    for (const EdgeFill& fill : fills_for(context_for(call, false), variant))
      names.push_back(fill.name);
  } catch (const Refusal&) {
    return {};
  } catch (const Concluded&) {
    return {};
  }
  return names;
}

void KernelTester::announce(const Attempt& attempt) const {
  if (options_.on_variant)
    options_.on_variant(id_of(attempt.variant), attempt.name, print_case(attempt.call));
}

Outcome KernelTester::run_accuracy(Context context, bool is_drawn, double exponent) const {
  if (!referenced_) context.wanted.assign(context.inputs.size(), false);
  const auto against_reference = [&](Backend& subject) {
    return differential(
        context,
        {.subject = subject, .baseline = context.operation.reference(), .steps_in = steps_in_});
  };
  Outcome outcome = against_reference(context.operation.subject());
  if ((outcome.kind != Kind::value && outcome.kind != Kind::precision) ||
      context.standard.rule != Standard::adaptive)
    return outcome;

  // The rms of a few results says nothing of their terms, which are of order 1.
  const EdgeRules by_element(context, /*element_wise=*/false, {});
  context.seeks_patterns = false;
  const bool is_fill = context.rules != nullptr;
  if (!is_fill && is_drawn && input_elements(context.call) <= kFewDrawn) {
    context.rules = &by_element;
    outcome = against_reference(context.operation.subject());
  }
  if (outcome.verdict != Verdict::mismatch || outcome.stage != Stage::backward) return outcome;
  CancellingSubject cancelling(context, exponent);
  if (!is_fill) cancelling.allow_any_subgradient(context);
  return against_reference(cancelling);
}

Outcome KernelTester::run_fill(const Context& context, Attempt& attempt) {
  const std::vector<EdgeFill>& fills = fills_for(context, attempt.variant);
  if (attempt.variant.index >= fills.size()) return skipped("there is no such fill");
  const EdgeFill& fill = fills[attempt.variant.index];
  attempt.name = fill.name;
  // A plain tolerance knows no conventions.
  if (context.standard.rule != Standard::adaptive &&
      (is_unusual(fill) || fill.traits.hides || fill.traits.ill_conditioned ||
       fill.traits.gradients != FillTraits::each)) {
    return skipped("only the default standard can judge it");
  }
  announce(attempt);
  Context filled = context.with_call(context.call, fill.inputs);
  if (const Trial judge = ask_judge(filled); !judge.ok()) {
    return because(Reason::reference_refuses, Stage::forward, judge.refusal().what());
  }
  const KernelRules rules(filled, fill, probed_->element_wise, options_.strict.contains("extreme"));
  filled.rules = &rules;
  // So that wrong shares cannot cancel.
  if (fill.traits.gradients == FillTraits::at_ties) {
    filled.edit_gradient = [](size_t, Tensor& gradient) {
      gradient = transform(gradient, gradient.dtype, [](int64_t, std::span<double> numbers) {
        for (double& x : numbers) x = std::fabs(x);
      });
    };
  }
  // An ill-conditioned fill has an allowance for its scale already.
  double exponent = 1;
  for (const Input& input : fill.inputs) {
    if (fill.traits.ill_conditioned || !input.values || !is_inexact(input.spec.dtype)) continue;
    exponent = std::max(exponent, std::min(magnitudes(*input.values).largest, kLargestExponent));
  }
  Outcome outcome = run_accuracy(filled, true, exponent);
  if (!rules.excused().empty()) {
    attempt.excuse =
        fmt::format("wrong at an extreme scale, with {}: {}", fill.name, rules.excused());
  }
  return outcome;
}

Outcome KernelTester::run_layout(const Context& context, Attempt& attempt) const {
  const std::optional<Layout> layout = from_name<Layout>(attempt.variant.family);
  if (!layout) return skipped("there is no such layout");
  const size_t which = attempt.variant.index;
  const size_t count = context.inputs.size();
  std::vector of_inputs(count, which > count ? *layout : Layout::contiguous);
  if (which < count) of_inputs[which] = *layout;
  attempt.name = fmt::format("{} {}", name_of(*layout),
                             which < count    ? context.input_name(which)
                             : which == count ? "output gradients"
                                              : "tensors");
  announce(attempt);
  UnspecifiedOutputs unspecified;
  return try_layouts(context, of_inputs, which >= count ? *layout : Layout::contiguous,
                     unspecified);
}

Outcome KernelTester::run_stable(const Context& context, Attempt& attempt) const {
  Outcome interleaved = check_interleaved(context);
  if (is_finding(interleaved)) return interleaved;
  Outcome bits = check_stable(context);
  std::erase_if(bits.tensors, [](const TensorErrors& tensor) {
    return tensor.leg != "s1-s2" || tensor.bad == 0;
  });
  // Atomic additions come in any order.
  if (bits.kind != Kind::value || context.on_cpu() || options_.strict.contains("bits")) return bits;
  attempt.excuse = "repeated calls differ, though only by rounding";
  return interleaved;
}

Outcome KernelTester::run(Context& context, Attempt& attempt) {
  const Probe probe = attempt.variant.probe;
  announce(attempt);
  // The subject gets no call that may be illegal.
  if (has_reference() && probe != Probe::example && probe != Probe::values) {
    const Trial judge = ask_judge(context);
    if (!judge.ok())
      return because(Reason::reference_refuses, Stage::forward, judge.refusal().what());
    if (!gives_nan_ && gives(judge, /*infinity=*/false)) {
      return because(Reason::reference_invalid, Stage::forward, "it holds NaN");
    }
  }
  if (probe == Probe::values) return run_fill(context, attempt);
  if (probe == Probe::layout) return run_layout(context, attempt);
  if (probe == Probe::gradient) {
    operation_.subject_runs_widened = true;
    return check_gradient(context);
  }
  if (attempt.check == "accuracy") return run_accuracy(context, probe != Probe::example);

  // What it raises after this is no way of declining the extents.
  Trial plain(context, operation_.subject(), Side::subject, standard_launch(context));
  plain.backward();
  if (!plain.ok()) {
    Outcome outcome = refused(plain);
    outcome.verdict = Verdict::unsupported;
    return outcome;
  }
  return probe == Probe::frozen ? check_frozen(context) : run_stable(context, attempt);
}

Fate KernelTester::fate_of(const Attempt& attempt) const {
  const Outcome& outcome = attempt.outcome;
  const Fate declined = options_.strict.contains("declined") ? Fate::failed : Fate::declined;
  switch (outcome.verdict) {
    case Verdict::pass:
      return Fate::passed;
    case Verdict::mismatch:
      // Two runs of the subject cannot say whether it should be finer than float32.
      return outcome.kind == Kind::precision && attempt.check != "accuracy" ? Fate::idle
                                                                            : Fate::failed;
    case Verdict::error:
      return attempt.check == "frozen" || attempt.check == "stable" ? Fate::failed : declined;
    case Verdict::unsupported:
      return declined;
    case Verdict::invalid:
      return outcome.side == Side::subject ? declined : Fate::dropped;
    case Verdict::unchecked:
      return outcome.reason ? Fate::dropped : Fate::idle;
    case Verdict::skipped:
      return outcome.reason == Reason::no_room ? Fate::left_out : Fate::idle;
    case Verdict::oom:
      return Fate::left_out;
    default:
      return Fate::failed;
  }
}

Attempt KernelTester::attempt(const KernelVariant& variant) {
  const WorkClock clock;
  const auto& [check, name] = kProbeRows[size_t(variant.probe)];
  Attempt attempt{variant, Fate::idle, std::string(name), call_for(variant), check};
  // What is left of it without a reference.
  if (check == "accuracy" && !has_reference()) attempt.check = "stable";
  if (variant.probe == Probe::scalar) {
    attempt.name =
        fmt::format("{}={}", operation_.traits().parameters[variant.index].name,
                    print_value(attempt.call.arguments[variant.index].value, attempt.call));
  }
  FailureWitness witness;
  try {
    Context context = context_for(attempt.call, variant.probe == Probe::example);
    context.observer = &witness;
    attempt.outcome = run(context, attempt);
  } catch (Concluded& concluded) {
    attempt.outcome = std::move(concluded.outcome);
  } catch (const Refusal& refusal) {
    attempt.outcome = refused(refusal, Stage::inputs, std::nullopt);
  } catch (const std::bad_alloc&) {
    attempt.outcome =
        because(Reason::no_room, Stage::inputs, "no memory for the inputs or their copies");
  }
  operation_.subject_runs_widened = takes_float64_ && !has_reference();
  attempt.fate = fate_of(attempt);
  if (attempt.fate == Fate::failed ||
      (variant.probe == Probe::example && attempt.fate != Fate::passed)) {
    attempt.tensors = witness.tensors();
  }
  if (attempt.fate == Fate::passed || attempt.fate == Fate::failed) {
    attempt.outcome.reference = attempt.check == "accuracy" ? "reference" : "subject";
  }
  attempt.seconds = clock.worked();
  return attempt;
}

}  // namespace opdiff
