#include "report/symptom.h"

#include <fmt/format.h>

#include "base/text.h"
#include "pool/crash_site.h"
#include "report/traits.h"
#include "verdict/pattern.h"

namespace opdiff {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr size_t kLongestPattern = 240;

std::string_view before(std::string_view text, std::string_view mark) {
  return text.substr(0, text.find(mark));
}

// "gradient of x: 3 of 100 elements differ; ..." gives "gradient of x:".
std::string_view without_figures(std::string_view line) {
  for (size_t at = line.find(": "); at != kNowhere; at = line.find(": ", at + 1)) {
    if (line.find_first_of("0123456789", at) == at + 2) return line.substr(0, at + 1);
  }
  return line;
}

// Paddle may put a C++ traceback first.
std::string_view first_exception(std::string_view text) {
  constexpr std::string_view kSummary = "Error Message Summary:";
  if (const size_t at = text.find(kSummary); at != kNowhere) {
    const size_t start = text.find_first_not_of("-\n ", at + kSummary.size());
    if (start != kNowhere) text.remove_prefix(start);
  }
  return trim(first_line(text));
}

std::string variant_of(const Outcome& outcome, const std::optional<Case>& call) {
  // An exception or a crash names its own cause. A wrong result does not, but kernels treat these
  // inputs in code of their own.
  if (!call || !outcome.kind || outcome.kind == Kind::precision) return "";
  if (has_empty_tensor(*call)) return std::string(kEmptyInput);
  if (outcome.kind != Kind::value && outcome.kind != Kind::nonfinite) return "";
  const auto dtype = dtype_named(main_dtype(*call));
  if (!dtype) return "";
  if (is_complex(*dtype)) return "complex input";
  if (!is_inexact(*dtype)) return "integer input";
  return size_of(*dtype) <= 2 ? std::string(kLowPrecision) : "";
}

}  // namespace

const std::string& operator_of(const Row& row) {
  return row.operator_name.empty() ? row.api : row.operator_name;
}

std::string_view headline(std::string_view message) {
  constexpr std::string_view kCause = "\nCaused by ";
  if (const size_t at = message.rfind(kCause); at != kNowhere) {
    message.remove_prefix(at + kCause.size());
  }
  return first_exception(message);
}

std::string_view headline(const Outcome& outcome) {
  std::string_view message = outcome.message;
  if (outcome.verdict == Verdict::invalid) {
    // The subject's exception comes first, and the reference's after it.
    const std::string own = text_detail(outcome.details, "subject_error");
    const size_t at = own.empty() ? kNowhere : message.find(own);
    if (at != kNowhere) return headline(message.substr(0, at + own.size()));
    if (outcome.side == Side::both) return first_exception(message);
  }
  const Verdict verdict = outcome.verdict == Verdict::flaky
                              ? from_name<Verdict>(text_detail(outcome.details, "first_verdict"))
                                    .value_or(Verdict::flaky)
                              : outcome.verdict;
  const bool died = verdict == Verdict::crash || verdict == Verdict::timeout;
  if (outcome.reason == Reason::device_fault && outcome.stage) return headline(message);
  return died ? trim(first_line(message)) : headline(message);
}

std::string message_pattern(const Outcome& outcome) {
  std::string_view line = headline(outcome);
  // Whichever tensor shows it first, the kernel computes in float32.
  if (outcome.kind == Kind::precision) return "";
  if (outcome.kind) line = without_figures(line);
  std::string pattern = generalise(before(line, " (at /"));
  if (pattern.size() <= kLongestPattern) return pattern;
  pattern = shorten(pattern, kLongestPattern);
  return pattern.replace(pattern.size() - 3, 3, "*");
}

Outcome without_fill(const Outcome& outcome) {
  Outcome bare = outcome;
  const std::string own = text_detail(outcome.details, "fill_message");
  if (!own.empty() && outcome.verdict != Verdict::flaky) bare.message = own;
  return bare;
}

FailureSymptom symptom_of(const Row& row, const std::optional<Case>& call) {
  const Outcome& outcome = row.outcome;
  FailureSymptom symptom{operator_of(row), row.check, outcome.verdict, outcome.kind};
  if (outcome.verdict == Verdict::crash || outcome.verdict == Verdict::flaky) {
    const CrashSite site = crash_site(text_detail(outcome.details, "native_stack"));
    // The fault is an earlier stray write. When and where the allocator trips over it is chance.
    if (site.in_allocator && is_finding(outcome)) {
      symptom.variant = kCorruptedHeap;
      return symptom;
    }
    symptom.site = site.function;
  }
  symptom.stage = outcome.stage;
  symptom.side = outcome.side;
  symptom.family = family_of_fill(fill_of(outcome));
  symptom.message = message_pattern(without_fill(outcome));
  const bool extreme = outcome.reason == Reason::extreme_scale;
  symptom.variant = extreme ? std::string(kExtremeScale) : variant_of(outcome, call);
  return symptom;
}

std::string verdict_phrase(const Outcome& outcome) {
  std::string phrase(name_of(outcome.verdict));
  if (outcome.kind) phrase += fmt::format(" ({})", name_of(*outcome.kind));
  if (outcome.stage) {
    phrase += fmt::format(" in {}{}", outcome.side == Side::reference ? "the reference's " : "",
                          name_of(*outcome.stage));
  }
  return phrase;
}

}  // namespace opdiff
