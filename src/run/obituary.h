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

// The result that a worker gave, unless its wrapper then ended with anything but success.
Result after_wrapper(Result result, const WorkerProcess& worker, int wait_status, int error_status);

}  // namespace opdiff
