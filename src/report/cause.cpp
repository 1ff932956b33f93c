#include "report/cause.h"

#include <algorithm>
#include <tuple>

#include "base/text.h"
#include "report/owners.h"
#include "verdict/pattern.h"

namespace opdiff {
namespace {

// The first pattern that matches the whole of a text gives its meaning.
using Meanings = std::initializer_list<std::pair<std::string_view, std::string_view>>;

constexpr std::string_view kMagnitudes = "magnitudes";
constexpr std::string_view kScalars = "scalars";
constexpr std::string_view kSpecialValues = "special";
// By a fill's id. Families that try the same weakness share a sort; any other is its own.
const Meanings kSortsOfValues = {
    {"scaled/*", kMagnitudes},        {"offset/*", kMagnitudes},
    {"sums/*", kMagnitudes},          {"integers/*", kMagnitudes},
    {"neighbours/*", "ties"},         {"masked/*/zeros in *", "zeros"},
    {"special/*/zero in *", "zeros"}, {"special/*/a large value in *", kMagnitudes},
    {"masked/*", kSpecialValues}};

constexpr std::string_view kStridedOut = "strided out=";
// By the variant of `forms`.
const Meanings kSortsOfForms = {{"a * out=", kStridedOut},
                                {"out=", "out="},
                                {"out=*", "out= an input"},
                                {"* on a view", "on a view"}};

// Ways that a framework serves in one place for all its operators, so that they fail together.
const Meanings kCommonWays = {{"paddle.*", kStridedOut}};

// Checks that fail wherever the plain call's result is wrong. The others compare the subject with
// itself, and do not.
constexpr std::array<std::string_view, 4> kJudgingChecks = {"stable", "device", "replay", "e2e"};
constexpr std::array<std::string_view, 3> kDerivativeChecks = {"gradient", "second_order",
                                                               "forward_mode"};

std::string_view meaning_of(Meanings meanings, std::string_view text, std::string_view otherwise) {
  for (const auto& [pattern, meaning] : meanings) {
    if (matches_whole(pattern, text)) return meaning;
  }
  return otherwise;
}

std::string signal_in(std::string_view message) {
  const std::string_view line = first_line(message);
  const size_t at = line.find("SIG");
  return at == std::string_view::npos ? "" : std::string(line.substr(at, line.find(' ', at) - at));
}

Cause cause_of_crash(const Outcome& outcome, const FailureSymptom& symptom, Cause cause) {
  cause.verdict = Verdict::crash;
  if (symptom.variant == kCorruptedHeap) {
    cause.complaint = kCorruptedHeap;
    return cause;
  }
  const std::string signal = signal_in(outcome.message);
  cause.complaint = (signal.empty() ? symptom.message : signal) + " in " + symptom.site;
  const std::string inner = operator_on_stack(text_detail(outcome.details, "native_stack"));
  if (inner.empty()) {
    cause.stage = outcome.stage;
  } else {
    cause.owner = inner;
  }
  return cause;
}

// From the exception's class on, since a check's variants come before it.
std::string_view from_class(std::string_view line) {
  const size_t end = std::min(line.find("Error: "), line.find("Exception: "));
  return end == std::string_view::npos ? line : line.substr(line.rfind(' ', end) + 1);
}

Cause cause_of_error(const Row& row, Cause cause) {
  const Outcome bare = without_fill(row.outcome);
  const std::string_view exception = from_class(headline(bare));
  cause.complaint = message_pattern({.verdict = Verdict::error, .message = std::string(exception)});
  const std::string origin = origin_of_error(row.api, bare, exception);
  if (!origin.empty()) cause.owner = origin;
  return cause;
}

// What a mismatch's pattern says of the result, without the variant before it or the notes after.
std::string wrong_part(std::string_view pattern, const std::string& variant) {
  const std::string prefix = generalise(variant) + ": ";
  if (const size_t at = pattern.find(prefix); !variant.empty() && at != std::string_view::npos) {
    pattern.remove_prefix(at + prefix.size());
  }
  return std::string(pattern.substr(0, pattern.find(';')));
}

bool is_slight(const Cause& cause) {
  return cause.kind == Kind::precision || cause.kind == Kind::rounding;
}

Cause cause_of_mismatch(const Row& row, const FailureSymptom& symptom, Cause cause) {
  const Outcome& outcome = row.outcome;
  const std::string variant = text_detail(outcome.details, "variant");
  const bool any_check_sees_it = variant.empty() && (outcome.kind == Kind::input_changed ||
                                                     outcome.kind == Kind::state_changed);
  if (row.check != "accuracy" && !any_check_sees_it) cause.way = row.check;
  if (row.check == "forms") cause.way = meaning_of(kSortsOfForms, variant, cause.way);
  if (!cause.way.empty() && meaning_of(kCommonWays, row.api, "") == cause.way) {
    return {
        .owner = row.api.substr(0, row.api.find('.')), .verdict = cause.verdict, .way = cause.way};
  }
  cause.kind = outcome.kind;
  cause.stage = outcome.stage;
  // Whichever tensor and fill show it, digits are lost.
  if (is_slight(cause)) return cause;
  if (symptom.variant == kExtremeScale) {
    cause.values = kExtremeScale;
    if (symptom.family == kScalars) cause.complaint = kScalars;
  } else {
    cause.complaint = wrong_part(symptom.message, variant);
    cause.values = meaning_of(kSortsOfValues, fill_of(outcome), symptom.family);
    cause.inputs = symptom.variant;
  }
  // A wrong number may overflow. Among special values, a lost NaN is another matter.
  if (cause.kind == Kind::nonfinite && cause.values != kSpecialValues) cause.kind = Kind::value;
  return cause;
}

template <class Names>
bool is_way_among(const Names& checks, const Cause& cause) {
  return std::ranges::count(checks, cause.way) > 0;
}

// Falls strictly from a cause to any that explains it.
auto depth_of(const Cause& cause) {
  constexpr auto kWays =
      std::to_array<std::string_view>({"", "stable", "compiled", "gradient", "second_order"});
  const bool mixed = cause.values == kSpecialValues || cause.values == kExtremeScale;
  return std::tuple(std::ranges::find(kWays, cause.way) - kWays.begin(), !cause.values.empty(),
                    mixed, is_slight(cause), cause.stage, !cause.inputs.empty());
}

bool explains_way(const Cause& basic, const Cause& other) {
  if (basic.way.empty() && is_way_among(kJudgingChecks, other)) return true;
  if (basic.way.empty() || is_way_among(kDerivativeChecks, basic))
    return is_way_among(kDerivativeChecks, other);
  // Results that change from run to run differ in every comparison.
  return basic.way == "stable" || (basic.way == "compiled" && other.way == "dynamic");
}

bool explains_values(const Cause& basic, const Cause& other) {
  if (basic.values.empty()) return true;
  // One fill of special values may meet several faults.
  if (basic.values == other.values) return basic.way != other.way || basic.values != kSpecialValues;
  if (basic.way != other.way) return false;
  if (basic.stage != other.stage || basic.kind != other.kind) return false;
  if (other.values == kExtremeScale) return basic.values == kMagnitudes;
  // The special values have zeros and ties among them.
  return other.values == kSpecialValues && basic.complaint == other.complaint &&
         (basic.values == "zeros" || basic.values == "ties");
}

}  // namespace

Cause cause_of(const Row& row, const FailureSymptom& symptom) {
  const Outcome& outcome = row.outcome;
  if (!is_finding(outcome)) {
    return {symptom.operator_name,          symptom.verdict, symptom.kind, symptom.stage,
            symptom.message + symptom.site, symptom.check};
  }
  Cause cause{common_name(symptom.operator_name), outcome.verdict};
  const bool crashed = outcome.verdict == Verdict::crash || symptom.variant == kCorruptedHeap ||
                       !symptom.site.empty();
  if (crashed) return cause_of_crash(outcome, symptom, cause);
  if (outcome.verdict == Verdict::error) return cause_of_error(row, cause);
  if (outcome.verdict == Verdict::mismatch) return cause_of_mismatch(row, symptom, cause);
  cause.stage = outcome.stage;
  // A compiler may be what hangs.
  if (row.check == "compiled" || row.check == "dynamic") cause.way = "compiled";
  return cause;
}

CauseEvidence explains(const Cause& basic, const Cause& other) {
  // A stray write makes later calls fail now and then.
  if (basic.complaint == kCorruptedHeap && other.verdict == Verdict::flaky)
    return CauseEvidence::always;
  if (basic.verdict != Verdict::mismatch || !basic.kind) return CauseEvidence::never;
  if (other.verdict == Verdict::flaky)
    return is_slight(basic) ? CauseEvidence::never : CauseEvidence::same_cases;
  if (other.verdict != Verdict::mismatch || !(depth_of(basic) < depth_of(other)))
    return CauseEvidence::never;

  Cause general = other;
  general.inputs.clear();
  if (general == basic) {
    // Kernels have a path of their own to the shape and the values of an empty result.
    const bool own_path =
        other.inputs == kEmptyInput && (other.kind == Kind::shape || other.kind == Kind::value);
    return own_path ? CauseEvidence::never : CauseEvidence::same_traits;
  }
  // A narrow accumulator is slightly off in a short sum, and far off in a long one.
  if (other.kind == Kind::rounding && basic.kind == Kind::value && basic.inputs == kLowPrecision &&
      std::tie(basic.stage, basic.way, basic.values) ==
          std::tie(other.stage, other.way, other.values)) {
    return CauseEvidence::same_traits;
  }
  // A scalar that is kept in float32 loses digits, and overflows early.
  if (basic.kind == Kind::precision && other.complaint == kScalars && basic.way == other.way)
    return CauseEvidence::same_cases;
  const bool reaches = basic.stage == other.stage || basic.stage == Stage::forward ||
                       is_way_among(kDerivativeChecks, other);
  const bool follows = reaches && (!is_slight(basic) || is_slight(other)) &&
                       (basic.way == other.way || explains_way(basic, other)) &&
                       explains_values(basic, other);
  return follows ? CauseEvidence::same_cases : CauseEvidence::never;
}

int rarity(const Cause& cause) { return int(!cause.way.empty()) + 2 * int(!cause.values.empty()); }

}  // namespace opdiff
