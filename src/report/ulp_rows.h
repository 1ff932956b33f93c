// The rows of `opdiff ulp`, for people. docs/ulp.md describes their details.
#pragma once

#include "base/json.h"
#include "report/details.h"
#include "report/row_index.h"
#include "report/terminal.h"

namespace opdiff {

// `details.ulp`; null if the row has none.
Json ulp_details(const Outcome& outcome);
// The same in a few lines.
Fields ulp_fields(const Json& ulp);

// What tells a sweep from the others of its API.
struct SweepLabel {
  explicit SweepLabel(const Row& row);

  std::string dtype;
  std::string attributes;  // such as `(approximate="tanh") in [-4, 4]`, or empty
  std::vector<DType> operands;
};
// An `at`, as short as the dtypes allow.
std::string operands_text(const Json& at, const std::vector<DType>& operands);

// Frameworks side by side. Nothing for a store without such rows.
void print_ulp_table(const Store& store, Terminal& terminal);

// For a diff: the figures that should not grow, and the first of them that has.
std::vector<Measure> ulp_measures(const Outcome& outcome);
std::optional<std::string> grown_ulps(const Digest& before, const Outcome& after);

}  // namespace opdiff
