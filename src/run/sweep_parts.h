// A sweep is one row, and many tasks: its parts, and then its verdict on their sum.
//
// Parts are added up in their order, so that no figure depends on the workers. The sum so far waits
// in the store's `meta`, with a digest of the settings and the code, and a later run goes on there.
#pragma once

#include "pool/worker_pool.h"
#include "run/run.h"

namespace opdiff {

// As pool.run(work), for tasks of the `ulp` check.
double run_in_parts(WorkerPool& pool, const Work& work, const RunOptions& options, Store& store,
                    RunObserver& observer);

}  // namespace opdiff
