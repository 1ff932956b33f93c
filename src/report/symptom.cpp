#include "report/cause.h"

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

std::string message_pattern(const Outcome& outcome) {
  std::string_view line = headline(outcome.message);
  // Whichever tensor shows it first, the kernel computes in float32.
  if (outcome.kind == Kind::precision) return "";
  if (outcome.kind) line = without_figures(line);
  std::string pattern = generalise(before(line, " (at /"));
  if (pattern.size() <= kLongestPattern) return pattern;
  pattern = shorten(pattern, kLongestPattern);
  return pattern.replace(pattern.size() - 3, 3, "*");
}

std::string variant_of(const Outcome& outcome, const std::optional<Case>& call) {
  // An exception or a crash names its own cause. A wrong result does not, but kernels treat these
  // inputs in code of their own.
  if (!call || !outcome.kind || outcome.kind == Kind::precision) return "";
  if (has_empty_tensor(*call)) return "empty input";
  if (outcome.kind != Kind::value && outcome.kind != Kind::nonfinite) return "";
  const auto dtype = dtype_named(main_dtype(*call));
  if (!dtype) return "";
  if (is_complex(*dtype)) return "complex input";
  if (!is_inexact(*dtype)) return "integer input";
  return size_of(*dtype) <= 2 ? "low precision" : "";
}

}  // namespace

const std::string& operator_of(const Row& row) {
  return row.operator_name.empty() ? row.api : row.operator_name;
}

std::string_view headline(std::string_view message) {
  message = before(before(message, "\nLast output:"), "\nThe reference refuses too");
  constexpr std::string_view kCause = "\nCaused by ";
  if (const size_t at = message.rfind(kCause); at != kNowhere) {
    message.remove_prefix(at + kCause.size());
  }
  // Paddle may put a C++ traceback first.
  constexpr std::string_view kSummary = "Error Message Summary:";
  if (const size_t at = message.find(kSummary); at != kNowhere) {
    const size_t start = message.find_first_not_of("-\n ", at + kSummary.size());
    if (start != kNowhere) message.remove_prefix(start);
  }
  return trim(first_line(message));
}

Cause cause_of(const Row& row, const std::optional<Case>& call) {
  const Outcome& outcome = row.outcome;
  Cause cause{operator_of(row), row.check, outcome.verdict, outcome.kind};
  if (outcome.verdict == Verdict::crash || outcome.verdict == Verdict::flaky) {
    const CrashSite site = crash_site(text_detail(outcome.details, "native_stack"));
    // The fault is an earlier stray write. When and where the allocator trips over it is chance.
    if (site.in_allocator && is_finding(outcome)) {
      cause.variant = kCorruptedHeap;
      return cause;
    }
    cause.site = site.function;
  }
  cause.stage = outcome.stage;
  cause.side = outcome.side;
  cause.message = message_pattern(outcome);
  const bool extreme = outcome.reason == Reason::extreme_scale;
  cause.variant = extreme ? "extreme scale" : variant_of(outcome, call);
  return cause;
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
