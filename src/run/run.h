// A whole run: read the cases, see what the store lacks, have workers do it, store the verdicts.
#pragma once

#include "base/activity.h"
#include "pool/run_options.h"
#include "sources/case_sources.h"
#include "store/provenance.h"
#include "store/store.h"

namespace opdiff {

struct RunPlan {
  int64_t cases = 0;
  int64_t repeats = 0;  // lines that were dropped as duplicates
  int64_t stored = 0;   // rows that an earlier run left
  int64_t to_do = 0;
  int workers = 0;     // 0 on a cluster, where they come and go
  int64_t others = 0;  // stored rows of other cases or checks, which stay
  // For as long as the run goes on.
  std::function<std::optional<double>()> seconds_left;
};

class RunObserver {
 public:
  virtual ~RunObserver() = default;
  // The frameworks are about to be imported.
  virtual void importing() {}
  // Once that has shown which stored verdicts still hold.
  virtual void planned(const RunPlan& plan) = 0;
  // The workers are about to begin.
  virtual void started() = 0;
  virtual void settled(const Row& row) = 0;
  // A row that this run has settled turns out to be a finding.
  virtual void corrected(const Row& row) { settled(row); }
  // Where a row is done in parts: this share of the run's work is done.
  virtual void advanced(double /*share*/) {}
  // Several times a second.
  virtual void tick() = 0;
  // News of a cluster's nodes, or of verdicts that no longer hold.
  virtual void note(const std::string& /*text*/) {}
};

// How a run on this machine would come about, if it had cases like the store's. It imports the
// frameworks. Throws UserError.
Provenance present_provenance(RunOptions options, const Store& store);

// Returns where the workers' time went. Everything settled is committed before this returns or
// throws. Throws UserError or Interrupted.
Spent run_cases(const CaseSources& sources, const RunOptions& options, Store& store,
                RunObserver& observer);

}  // namespace opdiff
