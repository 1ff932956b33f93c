// Which of a store's verdicts still hold for the next run.
#pragma once

#include <unordered_set>

#include "base/error.h"
#include "run/run.h"

namespace opdiff {

bool runs_check(const RunOptions& options, std::string_view check);

// What stands in the way is the store's settings, or the framework of its earlier cases. It is
// thrown before any case has run.
class NeedsAnotherStore : public UserError {
 public:
  using UserError::UserError;
};
// Throws NeedsAnotherStore, which names the settings in which the store's promise differs.
void require_same_settings(const Store& store, const Provenance& provenance);

// Sets the verdicts aside if other code gave them, or with `fresh`. Returns a sentence that says
// so, or nothing.
std::string set_aside_if_stale(Store& store, const Provenance& provenance, bool fresh);

// Some rows say less of a case than of what stood in its way: a filter, a limit, a lost file.
class RerunRules {
 public:
  // Throws UserError if a place of recordings cannot be listed.
  RerunRules(const RunOptions& options, const Store& store);

  // Whether the case is to run again. `identity` is its own.
  bool must_rerun(const StoredVerdict& row, uint64_t identity) const;
  void record_limits(Store& store) const;

 private:
  const RunOptions& options_;
  bool more_memory_ = false;
  std::optional<std::unordered_set<uint64_t>> recorded_;  // cases, in a run that records
  std::unordered_set<uint64_t> lacking_;  // rows without their recording, or their edge values
};

// The stored rows that a search has not yet cleared. The store's `doubted` lists them, so that a
// run which is killed meanwhile does them again when it resumes.
class SuspectRows {
 public:
  explicit SuspectRows(Store& store);

  // By an earlier run.
  bool left_open(uint64_t id) const { return inherited_.contains(id); }
  void raise(uint64_t id);
  void clear(uint64_t id);
  // The row has been stored anew.
  void settled(uint64_t id) { changed_ |= inherited_.erase(id) > 0; }
  // Before a commit.
  void save();

 private:
  Store& store_;
  std::set<uint64_t> inherited_;
  std::multiset<uint64_t> raised_;
  bool changed_ = false;
};

}  // namespace opdiff
