#include "checks/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/json.h"
#include "base/text.h"
#include "checks/comparison_rules.h"
#include "checks/exactness.h"
#include "compare/resident.h"
#include "compare/screen.h"
#include "oracles/oracles.h"
#include "tensor/access.h"

namespace opdiff {
namespace {

bool holds_values(const Output& output) {
  return output.kind == Output::tensor || output.kind == Output::number ||
         output.kind == Output::shape_only;
}

std::string_view kind_text(const Output& output) {
  if (output.kind == Output::number) return "a Python number";
  return holds_values(output) ? "a tensor" : "None";
}

std::optional<Disagreement> find_gross_difference(const Tensor& actual, const Tensor& expected,
                                                  const ReferenceQueries& queries) {
  const double gross =
      500 * std::max(relative_tolerance(actual.dtype), relative_tolerance(queries.coarsest));
  if (surely_within(actual, expected, {gross, gross, gross})) return std::nullopt;
  return judge(actual, expected,
               {Standard::tolerance, gross * (1 + magnitudes(expected).rms), gross});
}

// Both gradients with zeros where there is no derivative: at a pole, or outside the domain.
// Nothing if there is one everywhere.
std::optional<std::pair<Tensor, Tensor>> where_defined(const Tensor& actual, const Tensor& exact) {
  const std::vector<double> numbers = to_numbers(exact);
  if (std::ranges::all_of(numbers, [](double x) { return std::isfinite(x); })) return std::nullopt;
  const auto cleared = [&](const Tensor& tensor) {
    return transform(tensor, tensor.dtype, [&](int64_t at, std::span<double> parts) {
      for (double& part : parts) {
        if (!is_finite(element(exact, at++ / parts_of(exact.dtype)))) part = 0;
      }
    });
  };
  return {{cleared(actual), cleared(exact)}};
}

// (A + A^H) / 2 of square complex matrices, and otherwise nothing.
std::optional<Tensor> hermitian_part(const Tensor& a) {
  const size_t rank = a.shape.size();
  if (!is_complex(a.dtype) || rank < 2 || a.shape[rank - 1] != a.shape[rank - 2]) {
    return std::nullopt;
  }
  return transform(a, a.dtype, [&, side = a.shape.back()](int64_t at, std::span<double> parts) {
    for (double& part : parts) {
      const int64_t i = at / 2;
      const Number mirror = element(a, i + (i % side - i / side % side) * (side - 1));
      part = std::midpoint(part, at++ % 2 == 0 ? mirror.real() : -mirror.imag());
    }
  });
}

bool is_hermitian(const Tensor& a) {
  const std::optional<Tensor> part = hermitian_part(a);
  const auto same = [](double x, double y) { return x == y || (std::isnan(x) && std::isnan(y)); };
  return part && std::ranges::equal(to_numbers(*part), to_numbers(a), same);
}

// The further runs need more memory than the case, and the verdict so far stands without them.
template <class Step>
void if_there_is_room(Outcome& outcome, Step step) {
  try {
    step();
  } catch (const Concluded& end) {
    if (is_finding(end.outcome)) throw;
    add_note(outcome, "rounding was not judged: " + end.outcome.message);
  }
}

const Output* find_violation(const Trial& trial) {
  const auto& outputs = trial.outputs();
  const auto found = std::find_if(outputs.begin(), outputs.end(),
                                  [](const Output& o) { return o.kind == Output::violation; });
  return found == outputs.end() ? nullptr : &*found;
}

}  // namespace

TensorErrors summarise(const Errors& errors, const Tensor& actual, const Tensor& expected,
                       Stage stage, std::string name) {
  TensorErrors summary{"",
                       stage,
                       std::move(name),
                       std::string(info(actual.dtype).name),
                       errors.elements,
                       errors.bad,
                       errors.largest_absolute,
                       errors.largest_relative};
  if (errors.bad == 0) return summary;
  const int64_t worst = errors.bad_nonfinite > 0 ? errors.first_nonfinite : errors.absolute.index;
  const int64_t columns = actual.shape.empty() ? 1 : actual.shape.back();
  Json rows = Json::array();
  for (int64_t row = 0; row < std::min<int64_t>(errors.elements / columns, Errors::kMapSide);
       ++row) {
    const int64_t* cells = errors.map.data() + row * Errors::kMapSide;
    const int64_t width = std::min<int64_t>(columns, Errors::kMapSide);
    rows.push_back(std::vector(cells, cells + width));
  }
  summary.details = to_text({{"shape", actual.shape},
                             {"worst", unravel(worst, actual.shape)},
                             {"actual", element_text(actual, worst)},
                             {"expected", element_text(expected, worst)},
                             {"histogram", errors.histogram},
                             {"map", rows}});
  return summary;
}

Comparison::Comparison(const Context& context, const Trial& subject, const Trial& baseline,
                       Options options)
    : context_(context), subject_(subject), baseline_(baseline), options_(std::move(options)) {
  if (options_.reruns != nullptr) reruns_.emplace(context, *options_.reruns, subject);
  options_.measure_only |= context.settings.measure_only;
  options_.record_errors |= context.settings.record_errors || options_.measure_only;
}

Outcome Comparison::outcome() const {
  Outcome outcome = least_ && outcome_.verdict == Verdict::pass ? counted(*least_) : outcome_;
  if (baseline_.execution() != nullptr) add_note(outcome, baseline_.execution()->note);
  if (outcome.verdict == Verdict::pass && context_.settings.exact_first) {
    add_detail(outcome.details, "exact", exact_ ? "true" : "false");
  }
  return outcome;
}

bool Comparison::outputs_agree() {
  const std::vector<Output>& actual = subject_.outputs();
  const std::vector<Output>& expected = baseline_.outputs();
  const std::string& structure = subject_.execution()->structure;
  if (structure != baseline_.execution()->structure) {
    return fail(Kind::structure, Stage::forward,
                fmt::format("the result has the form {}, expected {}", shorten(structure, 100),
                            shorten(baseline_.execution()->structure, 100)));
  }

  // The call's own results come first. What a record derives from them follows, and means
  // something only if they have the right shapes and keep what must hold.
  const auto own = static_cast<size_t>(std::count(structure.begin(), structure.end(), '_'));
  for (size_t i = 0; i <= actual.size(); ++i) {
    if (i == own) {
      if (const Output* violation = find_violation(baseline_)) {
        outcome_ = because(Reason::reference_invalid, Stage::forward, violation->label);
        return false;
      }
      if (const Output* violation = find_violation(subject_)) {
        return fail(context_.operation.traits().random ? Kind::distribution : Kind::value,
                    Stage::forward, violation->label);
      }
      if (actual.size() != expected.size()) {
        return fail(Kind::structure, Stage::forward, "the results differ in their parts");
      }
    }
    if (i == actual.size()) break;
    if (expected[i].kind == Output::unspecified || actual[i].kind == Output::draws) continue;
    if (kind_text(actual[i]) != kind_text(expected[i])) {
      return fail(Kind::structure, Stage::forward,
                  fmt::format("{} is {}, expected {}", name({Stage::forward, i}),
                              kind_text(actual[i]), kind_text(expected[i])),
                  {i});
    }
    if (const auto meant = expected[i].meant;
        meant && *meant != actual[i].values.dtype && !context_.under_autocast()) {
      return fail(Kind::dtype, Stage::forward,
                  fmt::format("{} has dtype {}, expected {}", name({Stage::forward, i}),
                              info(actual[i].values.dtype).name, info(*meant).name),
                  {i});
    }
    if (holds_values(actual[i]) &&
        !forms_agree({Stage::forward, i}, actual[i].values, expected[i].values)) {
      return false;
    }
  }

  // A call that only updates its arguments is judged by those.
  const bool nothing_own = std::none_of(expected.begin(), expected.begin() + own, holds_values);
  for (size_t i = 0; i < actual.size(); ++i) {
    if (!holds_values(expected[i])) continue;
    outcome_.outputs_compared += i < own || nothing_own;
    if (expected[i].kind == Output::shape_only || !options_.values) continue;
    compared_values_ = true;
    if (!values_agree({Stage::forward, i}, actual[i].values, expected[i].values)) return false;
  }
  return true;
}

bool Comparison::gradients_agree() {
  if (!subject_.differentiated() && !baseline_.differentiated()) return true;
  for (size_t i = 0; i < context_.inputs.size(); ++i) {
    const auto& actual = subject_.gradients()[i];
    const auto& expected = baseline_.gradients()[i];
    if (!subject_.needs_gradient(i) || (!actual && !expected)) continue;
    ++outcome_.gradients_compared;
    const ResultIndex which{Stage::backward, i};
    const bool agree = actual && expected ? forms_agree(which, *actual, *expected) &&
                                                values_agree(which, *actual, *expected)
                                          : lone_gradient_is_zero(i);
    if (!agree) return false;
  }
  return true;
}

// No gradient and a gradient of zeros mean the same.
bool Comparison::lone_gradient_is_zero(size_t input) {
  const auto& actual = subject_.gradients()[input];
  std::optional<Tensor> lone = actual ? actual : baseline_.gradients()[input];
  // At edge values, an unused output's zero may have met an infinite slope.
  if (context_.rules != nullptr && !actual) {
    lone = transform(on_host(*lone), lone->dtype, [](int64_t, std::span<double> numbers) {
      for (double& x : numbers) x = std::isnan(x) ? 0 : x;
    });
  }
  if (!is_nonzero(lone)) return true;
  return fail(
      Kind::structure, Stage::backward,
      name({Stage::backward, input}) +
          (actual ? " is not zero, expected none" : " is missing, expected one that is not zero"),
      {input});
}

bool Comparison::forms_agree(ResultIndex which, const Tensor& actual, const Tensor& expected) {
  if (actual.shape != expected.shape) {
    return fail(Kind::shape, which.stage,
                fmt::format("{} has shape {}, expected {}", name(which), shape_text(actual.shape),
                            shape_text(expected.shape)),
                {which.index});
  }
  if (actual.dtype == expected.dtype ||
      (options_.baseline_widened && widened(actual.dtype) == widened(expected.dtype))) {
    return true;
  }
  if (std::ranges::count(context_.settings.any_dtype_apis, context_.call.api) > 0) {
    add_note(outcome_, "a dtype differs, which the settings allow");
    return true;
  }
  return fail(Kind::dtype, which.stage,
              fmt::format("{} has dtype {}, expected {}", name(which), info(actual.dtype).name,
                          info(expected.dtype).name),
              {which.index});
}

bool Comparison::values_agree(ResultIndex which, const Tensor& actual, const Tensor& expected) {
  if (is_resident(actual) || is_resident(expected)) {
    const bool wants_errors = options_.record_errors || context_.settings.exact_first;
    const bool wants_values =
        options_.standard.rule == Standard::adaptive && PatternSearch::covers(context_, actual);
    const Standard standard = wants_values ? Standard{Standard::bitwise} : options_.standard;
    return (!wants_errors && agree_on_device(actual, expected, standard)) ||
           values_agree(which, on_host(actual), on_host(expected));
  }
  if (options_.baseline_exact && which.stage == Stage::backward) {
    if (const auto defined = where_defined(actual, expected)) {
      return values_agree(which, defined->first, defined->second);
    }
    // The rest of the gradient points where an input that must be Hermitian cannot go.
    const auto& input = context_.inputs[which.index].values;
    if (input && is_hermitian(expected) && is_hermitian(on_host(*input)) && !is_hermitian(actual)) {
      return values_agree(which, *hermitian_part(actual), expected);
    }
  }
  const ReferenceQueries queried = queries(which, actual, expected);
  Tensor rounded = expected;
  // Under autocast, a float32 input's gradient has come through the narrow dtype.
  if (options_.baseline_widened && context_.under_autocast() && actual.dtype == DType::float32 &&
      options_.standard.rule == Standard::adaptive) {
    rounded = convert(expected, computed_in(actual.dtype, queried));
  }
  if (rounded.dtype != actual.dtype) rounded = convert(rounded, actual.dtype);
  std::string remark;
  const bool by_default = context_.rules == nullptr && options_.standard.rule == Standard::adaptive;
  const bool same =
      by_default && actual.is_contiguous() && rounded.is_contiguous() && same_bits(actual, rounded);
  auto found = context_.rules != nullptr && options_.standard.rule == Standard::adaptive
                   ? context_.rules->judge({which, actual, rounded, subject_, baseline_, queried,
                                            reruns_ ? &*reruns_ : nullptr, options_.baseline_exact,
                                            [&] { return judges_result(which, actual); }},
                                           remark)
               : same ? std::nullopt
                      : judge(actual, rounded, options_.standard, queried);
  // In float64, a call that sees its dtype would be another.
  if (by_default && !same && !found && !least_ && !options_.measure_only &&
      !context_.operation.traits().sees_dtype) {
    if_there_is_room(outcome_, [&] {
      require_exact(which, actual, rounded, computed_in(actual.dtype, queried));
      if (!least_) seek_patterns(which, actual, rounded, queried);
    });
  }
  // Two runs of the subject must agree whichever is right, and a replay has rules of its own.
  const std::string& baseline = baseline_.backend().name;
  const bool may_be_overruled = baseline == "reference" || baseline == "host";
  if (found && may_be_overruled && context_.rules == nullptr && !context_.host.is_provisional() &&
      judge_agrees(which, actual, queried)) {
    found.reset();
    context_.host.reference_overruled();
    outcome_.reference = "exact";
    remark = fmt::format("the reference is the wrong one: the exact reference confirms the {}",
                         name(which));
  }
  // Float64 may side with either of two runs of the subject, but both cannot be right.
  const bool itself = baseline == "subject" || baseline == "host";
  if (!found && !same && itself && by_default && is_inexact(actual.dtype)) {
    found = find_gross_difference(actual, rounded, queried);
  }
  const auto keep = [&](const Errors& errors) {
    outcome_.tensors.push_back(summarise(errors, actual, rounded, which.stage, name(which)));
    outcome_.tensors.back().leg = options_.leg;
  };
  if (options_.record_errors || context_.settings.exact_first) {
    exact_ = exact_ && !judge(actual, rounded, {Standard::tolerance});
  }
  if (!found) {
    if (options_.record_errors) {
      keep(scan(actual, rounded, nullptr, [](const Element&) { return false; }));
    }
    add_note(outcome_, remark);
    if (!remark.empty()) add_text_detail(outcome_.details, "remark", remark);
    return true;
  }
  const Errors& errors = found->errors;
  keep(errors);
  if (options_.measure_only) {
    add_note(outcome_, "values differ, which was to be measured and not judged");
    return true;
  }
  const Kind kind = errors.bad_nonfinite > 0                        ? Kind::nonfinite
                    : found->within_float32 || found->only_relative ? Kind::precision
                                                                    : Kind::value;
  const std::string_view lost = found->only_relative      ? " loses its digits where it is tiny"
                                : kind == Kind::precision ? " has only float32 accuracy"
                                                          : "";
  if (found->only_relative && least_) return true;
  const Outcome so_far = outcome_;
  fail(kind, which.stage,
       fmt::format("{}{}: {}{}{}", name(which), lost, describe(errors, actual, rounded),
                   remark.empty() ? "" : "; ", remark),
       {which.index,
        {errors.first_nonfinite, errors.absolute.index, errors.relative.index, errors.first_bad}});
  if (found->only_relative) least_ = std::exchange(outcome_, so_far);
  return found->only_relative;
}

void Comparison::require_exact(ResultIndex which, const Tensor& actual, const Tensor& expected,
                               DType dtype) {
  // A call whose outputs are not exact has no exact gradient, and autocast rounds on the way.
  if (which.stage == Stage::backward && !outputs_equal_) return;
  if (context_.under_autocast()) return;
  if (which.stage == Stage::forward) outputs_equal_ = outputs_equal_ && same_bits(actual, expected);
  const auto errors = find_inexact(context_, subject_, which, actual, expected, dtype);
  if (!errors) return;
  const Outcome so_far = outcome_;
  outcome_.tensors.push_back(summarise(*errors, actual, expected, which.stage, name(which)));
  fail(is_inexact(actual.dtype) ? Kind::rounding : Kind::value, which.stage,
       fmt::format("{} is not exact, though the call does no arithmetic: {}", name(which),
                   describe(*errors, actual, expected)),
       {which.index, {errors->absolute.index, errors->relative.index, errors->first_bad}});
  add_detail(outcome_.details, "rounding", to_text({{"symptom", "inexact"}}));
  least_ = std::exchange(outcome_, so_far);
}

StepErrors& Comparison::steps() {
  if (!steps_) steps_ = std::make_unique<StepErrors>(context_, subject_);
  return *steps_;
}

void Comparison::seek_patterns(ResultIndex which, const Tensor& actual, const Tensor& expected,
                               const ReferenceQueries& queries) {
  if (options_.redrawn == nullptr || !PatternSearch::covers(context_, actual) ||
      computed_in(actual.dtype, queries) != actual.dtype || !may_be_misrounded(actual, expected)) {
    return;
  }
  // Another run of the subject shows what rounding may do, and the reference what is right.
  const std::string& baseline = baseline_.backend().name;
  const bool recorded = baseline == "recording";
  const bool peer = !options_.baseline_widened && baseline != "reference";
  Backend& truth = recorded ? context_.operation.reference() : *options_.reruns;
  if (recorded && !truth_) truth_.emplace(context_, truth, subject_);
  const std::optional<Tensor> exact = recorded ? truth_->exact(which) : queries.exact();
  if (!exact || exact->shape != actual.shape || exact->dtype != widened(actual.dtype) ||
      is_all_noise(*exact, queries)) {
    return;
  }
  if (!patterns_) {
    patterns_.emplace(context_, PatternSearch::Sides{*options_.redrawn, truth,
                                                     peer && !recorded ? &truth : nullptr});
  }
  // 8-bit floats are storage: only the last step is rounded to them.
  patterns_->examine(which, actual, *exact, peer ? &expected : nullptr, steps(),
                     has_autograd(actual.dtype) ? actual.dtype : queries.coarsest);
}

bool Comparison::patterns_agree() {
  std::optional<PatternSearch::Suspect> convicted;
  if (patterns_ && !least_) if_there_is_room(outcome_, [&] { convicted = patterns_->convict(); });
  if (!convicted) return true;
  const auto& [which, found, evidence] =
      std::tie(convicted->which, convicted->found, convicted->evidence);
  fail(Kind::rounding, which.stage,
       fmt::format("{} {}; so too on {} of {} fresh draws of the inputs", name(which),
                   describe(found), evidence.shown(), evidence.draws()),
       {which.index, found.positions});
  add_detail(outcome_.details, "rounding",
             to_text({{"symptom", name_of(found.symptom)},
                      {"measured", found.measured},
                      {"limit", found.limit}}));
  return false;
}

std::optional<Tensor> Comparison::judges_result(ResultIndex which, const Tensor& actual) {
  if (!reruns_ || options_.baseline_exact || options_.standard.rule != Standard::adaptive) {
    return std::nullopt;
  }
  if (!judge_) {
    Backend* backend = find_judge(context_);
    if (backend == nullptr) return std::nullopt;
    judge_.emplace(context_, *backend, subject_);
  }
  std::optional<Tensor> result = judge_->exact(which);
  return result && result->shape == actual.shape ? result : std::nullopt;
}

// The baseline's own error is no excuse here, since it may be the wrong one.
bool Comparison::judge_agrees(ResultIndex which, const Tensor& actual, ReferenceQueries queries) {
  const std::optional<Tensor> exact = judges_result(which, actual);
  if (!exact || widened(exact->dtype) != widened(actual.dtype)) return false;
  // The subject has already failed against these very values, and exact shakes are dear.
  const std::optional<Tensor> wide = reruns_->exact(which);
  const bool comparable = wide && wide->dtype == exact->dtype && wide->shape == exact->shape;
  if (comparable && !judge(*wide, *exact, {})) return false;
  queries = {.terms = queries.terms, .coarsest = queries.coarsest};
  queries.sensitivity = [&] { return judge_->sensitivity(which); };
  queries.own_noise = [&] { return judge_->noise(which); };
  return !judge(actual, convert(*exact, actual.dtype), options_.standard, queries);
}

ReferenceQueries Comparison::queries(ResultIndex which, const Tensor& actual,
                                     const Tensor& expected) {
  ReferenceQueries queries;
  double largest = 1;
  const auto passes_through = [&](DType dtype, const Shape& shape) {
    largest = std::max(largest, double(element_count(shape)));
    // 8-bit floats are storage: kernels widen them before they compute.
    if (has_autograd(dtype) && relative_tolerance(dtype) > relative_tolerance(queries.coarsest)) {
      queries.coarsest = dtype;
    }
  };
  for (const TensorSpec& input : context_.call.tensors) passes_through(input.dtype, input.shape);
  if (options_.steps_in) passes_through(*options_.steps_in, {});
  if (which.stage == Stage::backward) {
    for (const Output& output : subject_.outputs()) {
      if (output.differentiable) passes_through(output.values.dtype, output.values.shape);
    }
  }
  queries.of_sample = which.stage == Stage::backward && context_.oracle.sample > 0;
  queries.terms = largest / std::max(1.0, double(actual.size()));
  if (reruns_) {
    queries.exact = [this, which] { return reruns_->exact(which); };
    queries.sensitivity = [this, which] { return reruns_->sensitivity(which); };
    queries.own_noise = [this, which] { return reruns_->noise(which); };
  }
  if (!options_.baseline_widened) return queries;
  queries.exact = [&expected] { return expected; };
  if (!reruns_) return queries;
  // There is no result in the subject's precision to show what rounding does to this call.
  const DType dtype = computed_in(actual.dtype, queries);
  queries.nearby = [this, which, dtype, &expected] {
    std::vector<Tensor> results = reruns_->nearby(which, 2 * info(dtype).epsilon);
    const auto rounded = reruns_->with_rounded_numbers(which, dtype);
    if (rounded && rounded->shape == expected.shape) results.push_back(*rounded);
    return results;
  };
  const bool single_at_edges = context_.rules != nullptr && dtype == DType::float32;
  if ((is_narrow(dtype) && has_autograd(dtype)) || single_at_edges) {
    queries.step_errors = [this, which, dtype] {
      return steps().errors(which, kWholeSteps, dtype);
    };
  }
  if (which.stage == Stage::backward) {
    // The exact reference has no rounding to measure.
    if (options_.baseline_exact && !rounding_) {
      rounding_.emplace(context_, context_.operation.reference(), subject_);
    }
    queries.noise = [this, which] { return (rounding_ ? rounding_ : reruns_)->noise(which); };
  }
  return queries;
}

std::string Comparison::name(ResultIndex which) const {
  if (which.stage == Stage::backward) return "gradient of " + context_.input_name(which.index);
  const std::string& label = subject_.outputs()[which.index].label;
  if (!label.empty()) return label;
  return subject_.execution()->structure == "_" ? "output" : fmt::format("output {}", which.index);
}

bool Comparison::fail(Kind kind, Stage stage, std::string message, const MismatchLocation& spot) {
  outcome_ = counted(mismatch(kind, stage, std::move(message)));
  if (context_.observer != nullptr)
    context_.observer->disagree(subject_, baseline_, outcome_, spot);
  return false;
}

Outcome Comparison::counted(Outcome other) const {
  other.outputs_compared = outcome_.outputs_compared;
  other.gradients_compared = outcome_.gradients_compared;
  other.tensors = outcome_.tensors;
  return other;
}

}  // namespace opdiff
