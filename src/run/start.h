// What every run does around its cases, whether they are given or generated as it goes.
#pragma once

#include "pool/worker_pool.h"
#include "run/run.h"

namespace opdiff {

struct StartedPool {
  std::unique_ptr<WorkerPool> pool;
  int workers = 0;  // 0 on a cluster, where they come and go
};

void add_frameworks_of(const Store& store, std::set<std::string>& frameworks);

// Imports the frameworks, and with `checks_store` those of the stored verdicts too. Afterwards the
// store is marked as starting, and holds only verdicts that came about as the pool's will. The pool
// refers to `options`, and puts the devices that it chose there. Throws UserError.
StartedPool start_pool(RunOptions& options, std::set<std::string> frameworks, bool checks_store,
                       size_t most_tasks, Store& store, RunObserver& observer);

void choose_dump_folder(RunOptions& options, const Store& store);

// Calls `run`, and commits what it has settled whether it returns or throws.
Spent committing(Store& store, const std::function<Spent()>& run);

// By --only and --skip.
bool is_excluded(const RunOptions& options, const std::string& api, const std::string& text);

}  // namespace opdiff
