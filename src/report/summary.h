#pragma once

#include <set>

#include "report/terminal.h"
#include "store/store.h"

namespace opdiff {

// A store's verdicts, counted.
class Summary {
 public:
  explicit Summary(const Store& store);

  int64_t count(Verdict verdict) const { return by_verdict_[static_cast<size_t>(verdict)]; }
  int64_t findings() const { return findings_; }
  // Whether any case reached `pass` or a finding.
  bool judged_anything() const { return count(Verdict::pass) + findings_ > 0; }

  // Every verdict's count, then the APIs with findings.
  void print(Terminal& terminal) const;

 private:
  std::vector<Tally> tallies_;
  std::array<int64_t, kVerdictNames.size()> by_verdict_ = {};
  int64_t findings_ = 0;
};

}  // namespace opdiff
