// What rows must share to count as one problem.
#pragma once

#include <compare>

#include "case/case.h"
#include "verdict/failures.h"

namespace opdiff {

inline constexpr std::string_view kCorruptedHeap = "corrupted heap";

struct Cause {
  std::string operator_name;
  std::string check;
  Verdict verdict;
  std::optional<Kind> kind;
  std::optional<Stage> stage;
  std::optional<Side> side;
  std::string message;  // a pattern that matches part of each row's message
  std::string site;     // the function that crashed
  std::string variant;  // what sets rows apart that the message does not, such as "empty input"

  // NOLINTNEXTLINE(modernize-use-nullptr): it mistakes the 0 in the generated comparison.
  auto operator<=>(const Cause&) const = default;
};

// `call` is the row's case, if it parses.
Cause cause_of(const Row& row, const std::optional<Case>& call);

// The record's name, or the API's where the case never got as far as a record.
const std::string& operator_of(const Row& row);

// The line of a message that says most: that of the innermost exception.
std::string_view headline(std::string_view message);

// "mismatch (value) in forward", "crash in the reference's backward".
std::string verdict_phrase(const Outcome& outcome);

}  // namespace opdiff
