#pragma once

#include "report/groups.h"
#include "report/known.h"
#include "report/terminal.h"
#include "report/unjudged.h"

namespace opdiff {

// A store's verdicts, counted, and its findings, grouped by cause. The counts and the groups come
// from one reading, so they agree even while the run is going.
class Summary {
 public:
  struct Options {
    std::string known_file;                  // instead of the one that the run was given
    std::set<Verdict> fail_on;               // these fail the run as findings do
    std::function<bool(const Row&)> wanted;  // if set, the only rows to take
    std::function<void(const Row&, bool accepted)> also_visit;
    bool list_all = false;  // as Grouper's
  };
  Summary(const Store& store, const Options& options);
  explicit Summary(const Store& store) : Summary(store, Options()) {}

  int64_t count(Verdict verdict) const { return by_verdict_[static_cast<size_t>(verdict)]; }
  // With those that are accepted.
  int64_t findings() const { return findings_; }
  // Whether a finding, or a verdict of `fail_on`, is not accepted.
  bool fails() const { return fails_; }
  // Whether any case reached `pass` or a finding.
  bool judged_anything() const { return count(Verdict::pass) + findings_ > 0; }

  // See gaps_of() and warnings_of().
  const std::vector<std::string>& gaps() const { return gaps_; }
  const std::vector<std::string>& warnings() const { return warnings_; }
  // Those that are not accepted.
  const Slips& slips() const { return slips_; }
  std::vector<Reasons::Reason> reasons() const { return reasons_.commonest(); }

  // Those that are accepted come last, with the reason as their label.
  const std::vector<Group>& groups() const { return groups_; }
  // "12 findings in 3 groups (4 known, 8 new)".
  std::string findings_phrase() const;
  // That or "nothing was checked", with the slips and whether the run is incomplete.
  std::string headline() const;
  // A sentence for each entry of the known file that accepted nothing.
  std::vector<std::string> stale_entries() const;

  // Every verdict's count, the reasons, the first groups and slips, and the warnings.
  void print(Terminal& terminal, size_t most_groups = 15) const;

 private:
  std::string folder_;
  Known known_;
  std::vector<std::string> gaps_;
  std::vector<std::string> warnings_;
  Slips slips_;
  Reasons reasons_;
  std::vector<Group> groups_;
  std::array<int64_t, kVerdictNames.size()> by_verdict_ = {};
  int64_t findings_ = 0;
  int64_t accepted_ = 0;
  bool fails_ = false;
};

// A few lines: the title and count, the smallest case, its message, what the cases share.
void print_group(Terminal& terminal, const Group& group, std::string_view label_heading = "known");

}  // namespace opdiff
