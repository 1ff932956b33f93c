// What findings must share to count as one bug.
//
// A cause is a function of one row, and errs towards keeping findings apart. `explains` then says
// where one cause may be no more than another seen differently, and what evidence that takes.
#pragma once

#include "report/symptom.h"

namespace opdiff {

struct Cause {
  // An operator, under the name that all its spellings share; or code that several operators reach.
  std::string owner;
  Verdict verdict;
  std::optional<Kind> kind;
  std::optional<Stage> stage;
  std::string complaint;  // the wrong tensor, the exception, or the signal and its site
  std::string way;        // the check or form that it takes; empty if the plain call shows it
  std::string values;     // the sort of edge values that it takes
  std::string inputs;     // the sort of inputs that kernels treat in code of their own

  // NOLINTNEXTLINE(modernize-use-nullptr): it mistakes the 0 in the generated comparison.
  auto operator<=>(const Cause&) const = default;
};

Cause cause_of(const Row& row, const FailureSymptom& symptom);

enum class CauseEvidence : uint8_t {
  never,
  same_cases,   // the cases fail in both ways
  same_traits,  // the cases have whatever all the basic cause's cases have, but for their dtype
  always,
};
// For two causes of one owner. No cause is explained by itself, even through others.
CauseEvidence explains(const Cause& basic, const Cause& other);

// 0 if the plain call on typical values shows it; more for a special way, or edge values, or both.
int rarity(const Cause& cause);

}  // namespace opdiff
