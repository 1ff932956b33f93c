#include "analysis/shrinker.h"

#include "analysis/rerunner.h"
#include "analysis/row_edits.h"
#include "verdict/failures.h"

namespace opdiff {

Shrinker::Shrinker(Row row)
    : wanted_(row.outcome),
      smallest_(std::move(row)),
      family_(family_of_fill(fill_to_repeat(wanted_))),
      candidates_(smaller_cases(parse_for_editing(smallest_.text))) {}

const std::string* Shrinker::candidate() {
  while (next_ < candidates_.size() && tried_.contains(candidates_[next_].line)) ++next_;
  return next_ < candidates_.size() ? &candidates_[next_].line : nullptr;
}

bool Shrinker::take(const Outcome& found) {
  const std::string& line = *tried_.insert(candidates_[next_].line).first;
  std::optional<Outcome> outcome = failure_like(wanted_, found);
  if (!outcome) return false;
  smallest_.text = line;
  smallest_.outcome = std::move(*outcome);
  candidates_ = smaller_cases(parse_for_editing(line));
  next_ = 0;
  return true;
}

}  // namespace opdiff
