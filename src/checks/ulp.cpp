// The `ulp` check. docs/ulp.md gives the verdict's rules, and run/sweep_parts.h how orders add up.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "checks/checks.h"
#include "checks/edge_rules.h"
#include "sweep/request.h"
#include "sweep/sweeper.h"
#include "tensor/access.h"
#include "verdict/failures.h"

namespace opdiff {
namespace {

using SweptInputs = std::vector<std::vector<double>>;

constexpr std::array kPlacings = {Placing::body, Placing::tail};
constexpr std::array kDirections = {Stage::forward, Stage::backward};
// Each three cost an accuracy check of their own.
constexpr size_t kMostJudgedInTail = 48;
constexpr size_t kJudgedAtOnce = 4096;
// A multiple of every vector's lanes on a CPU.
constexpr int64_t kJudgedMultiple = 128;

bool is_about_digits(const Outcome& outcome) {
  return outcome.kind == Kind::value || outcome.kind == Kind::precision ||
         outcome.kind == Kind::rounding;
}

// The power of two in which the sample's error is given.
double ulp_of(const UlpSample& sample) {
  double distance = 0;
  for (size_t i = 0; i < sample.result.size(); ++i) {
    distance = std::hypot(distance, sample.result[i] - sample.exact[i] - sample.exact_rest[i]);
  }
  return std::exp2(std::round(std::log2(distance) - std::log2(sample.error)));
}

class SweepJudge {
 public:
  SweepJudge(const Context& context, SweptCall& call)
      : context_(context), call_(call), limit_(context.settings.max_ulp) {}

  Outcome judge(const Measurement& sum, bool exhaustive) {
    for (const Stage stage : kDirections) {
      const Placing placing = sum.worst_placing(stage);
      const UlpSample worst = sum.of(placing, stage).tally.measured().worst;
      if (limit_ < 0 || worst.error <= limit_) continue;
      note(beyond_limit({placing, stage, worst.at}).value_or(unrepeated(stage, worst)));
    }
    for (const Placing placing : kPlacings) {
      // With a limit, the measured results have been judged.
      by_edge_rules(placing, suspects_in(sum, placing, /*with_measured=*/limit_ < 0));
      if (!failures_.empty() && limit_ < 0) break;
    }
    if (failures_.empty()) judge_form();
    if (const auto& gap = call_.gradient_gap(); gap && gap->verdict != Verdict::pass) note(*gap);

    Outcome outcome = conclude(summary(sum, exhaustive));
    outcome.outputs_compared = 1;
    outcome.gradients_compared = int(std::ranges::count(call_.typical().wanted, true));
    outcome.reference = "exact";
    Json details = parse_json(outcome.details);
    details["ulp"] = sum.details(exhaustive, call_.has_gradients());
    outcome.details = to_text(details);
    return outcome;
  }

  Outcome judge(const Witness& witness) {
    if (auto outcome = beyond_limit(witness)) return *outcome;
    const bool is_measured =
        measure_input(context_, call_, witness.placing, witness.stage, witness.at).apart.empty();
    if (limit_ < 0 || !is_measured) by_edge_rules(witness.placing, {witness.at});
    return conclude("");
  }

  // On typical values: what no ulp shows, such as the result's dtype or a changed input.
  Outcome judge_typical() {
    if (const auto& gap = call_.gradient_gap(); gap && is_finding(*gap)) return *gap;
    judge_form();
    return conclude("");
  }

 private:
  void note(Outcome outcome) {
    if (is_finding(outcome)) return failures_.push_back(std::move(outcome));
    if (outcome.verdict != Verdict::pass && !doubt_) doubt_ = std::move(outcome);
  }

  Outcome conclude(const std::string& message) {
    if (!failures_.empty()) return worst_of(std::move(failures_));
    Outcome outcome = doubt_.value_or(Outcome());
    add_note(outcome, message);
    if (const auto& gap = call_.gradient_gap()) add_note(outcome, gap->message);
    return outcome;
  }

  std::string summary(const Measurement& sum, bool exhaustive) {
    std::string text =
        fmt::format("{} {}", exhaustive ? "all" : "a search of", counted(sum.inputs, "input"));
    bool any = false;
    for (const Stage stage : kDirections) {
      const UlpSample worst = sum.of(sum.worst_placing(stage), stage).tally.measured().worst;
      if (worst.error < 0) continue;
      any = true;
      text += fmt::format("; {} {:.4g} ulps at {}", name_of(stage), worst.error,
                          call_.text_of(worst.at));
    }
    if (!any && limit_ >= 0) {
      note({Verdict::unchecked, std::nullopt, Stage::forward, Side::both,
            "every result is counted apart, so none was held to --max-ulp"});
    }
    return text;
  }

  std::string tensor_name(Stage stage, const UlpSample& sample) const {
    return stage == Stage::forward ? "output"
                                   : "gradient of " + context_.input_name(sample.operand);
  }

  // The input is tried again, which also leaves it as the last pass of a dump.
  std::optional<Outcome> beyond_limit(const Witness& witness) {
    if (limit_ < 0) return std::nullopt;
    const auto& [placing, stage, at] = witness;
    const UlpSample sample = measure_input(context_, call_, placing, stage, at).measured().worst;
    if (sample.error <= limit_) return std::nullopt;
    Outcome outcome =
        mismatch(Kind::value, stage,
                 fmt::format("{}: {:.6g} ulps off, where --max-ulp is {} (is {}, should be {})",
                             tensor_name(stage, sample), sample.error, limit_,
                             fmt::join(sample.result, " and "), fmt::join(sample.exact, " and ")));
    outcome.details = to_text({{"beyond",
                                {{"max_ulp", limit_},
                                 {"ulp", ulp_of(sample)},
                                 {"operand", sample.operand},
                                 {"exact", sample.exact},
                                 {"exact_rest", sample.exact_rest}}}});
    call_.blame_input(outcome, placing, stage, at);
    return outcome;
  }

  Outcome unrepeated(Stage stage, const UlpSample& sample) const {
    return {Verdict::flaky, Kind::value, stage, Side::subject,
            fmt::format("{}: {:.6g} ulps off at {} in the sweep, and not when it is tried alone",
                        tensor_name(stage, sample), sample.error, call_.text_of(sample.at))};
  }

  static SweptInputs suspects_in(const Measurement& sum, Placing placing, bool with_measured) {
    SweptInputs inputs;
    std::vector<const UlpSample*> misrounded;
    for (const Stage stage : kDirections) {
      const SweepTally& found = sum.of(placing, stage);
      for (const auto& [key, at] : found.suspects) inputs.push_back(at);
      for (const auto& [binade, bin] : found.tally.binades) {
        if (with_measured && bin.worst.error > 0.5) misrounded.push_back(&bin.worst);
      }
    }
    std::ranges::stable_sort(misrounded, std::greater(), &UlpSample::error);
    if (placing == Placing::tail) {
      inputs = spread_over(inputs, kMostJudgedInTail);
      misrounded.resize(std::min(misrounded.size(), kMostJudgedInTail));
    }
    for (const UlpSample* sample : misrounded) inputs.push_back(sample->at);
    return inputs;
  }

  static SweptInputs spread_over(const SweptInputs& all, size_t most) {
    if (all.size() <= most) return all;
    SweptInputs some(most);
    for (size_t i = 0; i < most; ++i) some[i] = all[i * (all.size() - 1) / (most - 1)];
    return some;
  }

  Outcome as_edge_values(Placing placing, std::span<const std::vector<double>> inputs) {
    const int64_t length = placing == Placing::tail ? kTailLength
                                                    : (std::ssize(inputs) + kJudgedMultiple - 1) /
                                                          kJudgedMultiple * kJudgedMultiple;
    Context filled = call_.with_values(cycled(call_.operands_at(inputs), length));
    const EdgeRules rules(filled, /*element_wise=*/true, {.refusable = true});
    filled.rules = &rules;
    return check_accuracy(filled);
  }

  // Up to the first finding, which is narrowed to one input.
  void by_edge_rules(Placing placing, const SweptInputs& inputs) {
    const size_t step = placing == Placing::tail ? kTailLength : kJudgedAtOnce;
    for (size_t first = 0; first < inputs.size(); first += step) {
      const auto some = std::span(inputs).subspan(first, std::min(step, inputs.size() - first));
      Outcome outcome = as_edge_values(placing, some);
      if (!is_finding(outcome)) {
        note(std::move(outcome));
        continue;
      }
      const std::vector<double>& input = some[worst_element(outcome) % some.size()];
      if (some.size() > 1) {
        Outcome alone = as_edge_values(placing, {&input, 1});
        if (is_finding(alone)) outcome = std::move(alone);
      }
      const bool is_extreme_input = std::ranges::any_of(input, is_extreme);
      if (is_extreme_input && outcome.verdict == Verdict::mismatch &&
          outcome.kind != Kind::precision)
        outcome.reason = Reason::extreme_scale;
      call_.blame_input(outcome, placing, outcome.stage.value_or(Stage::forward), input);
      return note(std::move(outcome));
    }
  }

  static size_t worst_element(const Outcome& outcome) {
    for (auto tensor = outcome.tensors.rbegin(); tensor != outcome.tensors.rend(); ++tensor) {
      if (tensor->bad > 0) return parse_json(tensor->details).at("worst").at(0);
    }
    return 0;
  }

  // Its digits are no concern here: they have been measured, or lie outside the range.
  void judge_form() {
    Context typical = call_.typical();
    typical.seeks_patterns = false;
    Outcome outcome = check_accuracy(typical);
    if (is_finding(outcome) && !is_about_digits(outcome) && outcome.kind != Kind::nonfinite) {
      note(std::move(outcome));
    }
  }

  const Context& context_;
  SweptCall& call_;
  double limit_;
  std::vector<Outcome> failures_;
  std::optional<Outcome> doubt_;  // the first thing that could not be judged
};

Outcome sweep_part(const Context& context, SweptCall& call, const InputSpace& space, int64_t part) {
  const std::string id = part_request(part, space.parts());
  context.host.enter_fill(id);
  try {
    return {.details = measure_part(context, call, space, part).to_text()};
  } catch (Concluded& concluded) {
    Outcome& outcome = concluded.outcome;
    if (is_finding(outcome) && fill_of(outcome).empty()) blame_fill(outcome, id);
    throw;
  }
}

}  // namespace

Outcome check_ulp(const Context& whole) {
  const InputSpace space(whole.call, whole.settings.all_pairs);
  if (!space.obstacle().empty()) return skipped(space.obstacle());
  const SweepRequest request(whole.settings.local.only_fill);
  Context context = whole;
  // Of a sweep that goes well, a dump would be far too large.
  if (request.part && context.settings.local.dump_all) context.observer = nullptr;
  try {
    SweptCall call(context);
    if (request.part) return sweep_part(context, call, space, *request.part);
    SweepJudge judge(context, call);
    if (request.sum) return judge.judge(*request.sum, space.is_exhaustive());
    return request.witness ? judge.judge(*request.witness) : judge.judge_typical();
  } catch (const Refusal& refusal) {
    return {Verdict::unchecked, std::nullopt, Stage::forward, Side::reference,
            fmt::format("there is no exact value: {}", refusal.what())};
  }
}

}  // namespace opdiff
