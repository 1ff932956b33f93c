#pragma once

#include <set>

#include "devices/options.h"
#include "exec/settings.h"
#include "store/shard.h"
#include "verdict/outcome.h"

namespace opdiff {

struct RunOptions {
  Settings settings;  // its `device` may be kAnyDevice
  DeviceOptions devices;
  std::vector<std::string> checks = {"accuracy"};
  int workers = 0;  // in all; 0: as many as cores and memory allow, or one per accelerator
  double timeout_seconds = 600;
  double search_seconds = 0;  // that searches for culprits begin with; 0: the usual
  double memory_bytes = 0;    // for all cases together; 0: most of what is available
  // Globs, matched against the API name and against the whole line.
  std::vector<std::string> only;
  std::vector<std::string> skip;
  std::set<Verdict> rerun;
  std::string dump;  // "failing" or "all": sets the dump folder to one inside the store's
  std::optional<Shard> shard;
  std::string ray_address;          // if not empty, the workers are on that cluster's nodes
  int cores = 0;                    // that the run may use; 0: all
  bool fresh = false;               // set the stored verdicts aside, whatever they came from
  bool replace_recordings = false;  // that another build made
  bool keep_slips = false;          // the lines are one batch of many, and correct no earlier one
};

}  // namespace opdiff
