// The search for a smaller case that fails in the same way. Its caller runs the lines.
#pragma once

#include <set>

#include "analysis/smaller_cases.h"
#include "verdict/row.h"

namespace opdiff {

// Lines are tried one at a time, smallest first: only the first failure is of use.
class Shrinker {
 public:
  // The row's outcome is the one failure to keep. Throws ParseError.
  explicit Shrinker(Row row);

  // The line to run next, or null if no smaller one is left.
  const std::string* candidate();
  // An Order's `only_fill` for it. A smaller tensor meets the same value in another fill.
  const std::string& family() const { return family_; }
  // What that line gave. True if it is the smallest case now.
  bool take(const Outcome& found);

  const Row& smallest() const { return smallest_; }
  size_t tried() const { return tried_.size(); }

 private:
  Outcome wanted_;
  Row smallest_;
  std::string family_;
  std::set<std::string> tried_;
  std::vector<Candidate> candidates_;
  size_t next_ = 0;
};

}  // namespace opdiff
