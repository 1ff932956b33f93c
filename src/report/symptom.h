// How a row fails, apart from its figures. One cause may have many symptoms: see cause.h.
#pragma once

#include <compare>

#include "case/case.h"
#include "verdict/failures.h"

namespace opdiff {

inline constexpr std::string_view kCorruptedHeap = "corrupted heap";
inline constexpr std::string_view kEmptyInput = "empty input";
inline constexpr std::string_view kLowPrecision = "low precision";
inline constexpr std::string_view kExtremeScale = "extreme scale";

struct FailureSymptom {
  std::string operator_name;
  std::string check;
  Verdict verdict;
  std::optional<Kind> kind;
  std::optional<Stage> stage;
  std::optional<Side> side;
  std::string message;  // a pattern that matches part of each row's message
  std::string site;     // the function that crashed
  std::string variant;  // what sets rows apart that the message does not, such as "empty input"
  std::string family;   // of the edge values; empty for the typical ones

  // NOLINTNEXTLINE(modernize-use-nullptr): it mistakes the 0 in the generated comparison.
  auto operator<=>(const FailureSymptom&) const = default;
};

// `call` is the row's case, if it parses.
FailureSymptom symptom_of(const Row& row, const std::optional<Case>& call);

// The record's name, or the API's where the case never got as far as a record.
const std::string& operator_of(const Row& row);

// The line of an exception's text that says most: that of the innermost exception.
std::string_view headline(std::string_view message);
// The same of any outcome, where a worker's output or the reference's exception may follow.
std::string_view headline(const Outcome& outcome);
// A pattern for the headline, the fill's name included.
std::string message_pattern(const Outcome& outcome);
// The outcome as the check gave it, before its fill was named in the message.
Outcome without_fill(const Outcome& outcome);

// "mismatch (value) in forward", "crash in the reference's backward".
std::string verdict_phrase(const Outcome& outcome);

}  // namespace opdiff
