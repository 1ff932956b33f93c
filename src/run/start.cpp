#include "run/start.h"

#include <algorithm>

#include "base/text.h"
#include "cluster/cluster_pool.h"
#include "pool/local_pool.h"
#include "pool/placement.h"
#include "run/recording_runs.h"
#include "run/resume.h"
#include "run/stored_sources.h"

namespace opdiff {
namespace {

StartedPool make_pool(RunOptions& options, const std::set<std::string>& frameworks,
                      size_t most_tasks, const Store& store, RunObserver& observer) {
  if (!options.ray_address.empty() && !frameworks.empty()) {
    const Provenance stored = options.fresh ? Provenance() : stored_provenance(store);
    return {std::make_unique<ClusterPool>(
        options, frameworks, stored,
        [&observer](const std::string& news) { observer.note(news); })};
  }
  auto pool = std::make_unique<LocalPool>(options, frameworks, most_tasks);
  const auto workers = static_cast<int>(pool->workers());
  return {std::move(pool), workers};
}

// `pool` is null if there is no framework to import.
void align_store(const RunOptions& options, WorkerPool* pool, Store& store, RunObserver& observer) {
  Provenance provenance = provenance_for(options.settings);
  if (!options.fresh) require_same_settings(store, provenance);
  // If a plugin no longer compiles, its old passes must not read as this run's.
  const bool was_starting = is_starting(store);
  mark_starting(store, true);
  store.commit();
  if (pool != nullptr) {
    observer.importing();
    provenance = joined(provenance, pool->start());
    if (runs_check(options, "replay")) add_recorded_build(options.settings, provenance);
  }
  try {
    if (!options.fresh) require_same_settings(store, provenance);
  } catch (const UserError&) {
    mark_starting(store, was_starting);
    throw;
  }
  if (runs_check(options, "record") && pool != nullptr) {
    claim_place(options.settings, provenance, options.replace_recordings);
  }
  const std::string news = set_aside_if_stale(store, provenance, options.fresh);
  if (!news.empty()) observer.note(news);
  record_provenance(store, provenance);
}

}  // namespace

void add_frameworks_of(const Store& store, std::set<std::string>& frameworks) {
  for (const std::string& api : store.apis()) frameworks.insert(framework_of(api));
}

StartedPool start_pool(RunOptions& options, std::set<std::string> frameworks, bool checks_store,
                       size_t most_tasks, Store& store, RunObserver& observer) {
  const size_t own_frameworks = frameworks.size();
  if (checks_store && !options.fresh) add_frameworks_of(store, frameworks);
  StartedPool started;
  try {
    started = make_pool(options, frameworks, most_tasks, store, observer);
  } catch (const NoCommonDevice& error) {
    if (frameworks.size() == own_frameworks) throw;
    throw NeedsAnotherStore(error.what());
  }
  align_store(options, frameworks.empty() ? nullptr : started.pool.get(), store, observer);
  return started;
}

void choose_dump_folder(RunOptions& options, const Store& store) {
  if (options.dump.empty()) return;
  options.settings.local.dump_folder = std::filesystem::absolute(store.folder() / "dumps");
  options.settings.local.dump_all = options.dump == "all";
}

Spent committing(Store& store, const std::function<Spent()>& run) {
  try {
    const Spent spent = run();
    store.commit();
    return spent;
  } catch (...) {
    // Settings that were refused are not worth keeping, but verdicts always are.
    if (store.has_rows()) store.commit();
    throw;
  }
}

bool is_excluded(const RunOptions& options, const std::string& api, const std::string& text) {
  const auto any_matches = [&](const std::vector<std::string>& globs) {
    return std::ranges::any_of(globs, [&](const std::string& glob) {
      return matches_glob(glob, api) || glob == text || matches_glob(glob, text);
    });
  };
  return (!options.only.empty() && !any_matches(options.only)) || any_matches(options.skip);
}

}  // namespace opdiff
