#pragma once

#include "run/processes.h"

namespace opdiff {

// Why the supervisor killed a worker.
struct Sentence {
  Verdict verdict;
  std::string reason;
};

// The result for the case that a dead worker was running.
Result obituary(const WorkerProcess& worker, int wait_status,
                const std::optional<Sentence>& sentence);

}  // namespace opdiff
