// Joins the stores of several runs, usually the shards of one.
#pragma once

#include "store/store.h"

namespace opdiff {

struct Merged {
  int64_t rows = 0;
  int64_t disputed = 0;  // rows to which two of the stores give different verdicts
  std::string news;      // a sentence, if what `out` held was set aside
};

// Where several folders have a row, a finding outranks another verdict, and any verdict outranks
// an exclusion. The winner replaces the row that `out` had. All of it is committed, or nothing.
// If other code gave the rows that `out` had, they are set aside. Throws UserError if the verdicts
// did not otherwise come about in the same way.
Merged merge_stores(const std::vector<std::filesystem::path>& folders,
                    const std::filesystem::path& out);

}  // namespace opdiff
