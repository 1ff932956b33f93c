#pragma once

#include "check/checks.h"
#include "run/fork_server.h"

namespace opdiff {

// A worker's life: runs orders until the supervisor goes away or the process cannot be trusted.
// `after_large_case` should give memory back to the system.
void serve_orders(WorkerEnds ends, const Settings& settings, Catalogue& catalogue,
                  const std::function<void()>& after_large_case);

}  // namespace opdiff
