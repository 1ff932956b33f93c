#include "pool/local_pool.h"

#include <sys/resource.h>

#include <algorithm>

#include "base/clock.h"
#include "checks/e2e/options.h"
#include "os/machine.h"

namespace opdiff {
namespace {

// The rest is for the system, and for the moment before the supervisor sees a case overgrow.
constexpr double kUsableMemory = 0.9;

// The usual soft limit would stop a run at about 300 workers.
void allow_descriptors_for(size_t workers) {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = std::clamp<rlim_t>(4 * workers + 256, limit.rlim_cur, limit.rlim_max);
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

LocalPool::LocalPool(RunOptions& options, const std::set<std::string>& frameworks, size_t tasks)
    : options_(options) {
  const Placement placement = choose_devices(options, frameworks);
  groups_ = plan_worker_groups(options, frameworks, tasks, placement);
  const E2eOptions e2e = e2e_options(options.settings.e2e);
  if (e2e.remote.empty()) return;
  relay_.emplace(remote_config_from_json(e2e.remote), e2e.spec_paths);
  for (WorkerGroup& group : groups_) group.command.environment[kRelayVariable] = relay_->name();
}

size_t LocalPool::workers() const {
  size_t count = 0;
  for (const WorkerGroup& group : groups_) count += group.workers;
  return count;
}

Provenance LocalPool::start() {
  allow_descriptors_for(workers());
  supervisor_.emplace(groups_);
  const double usable = kUsableMemory * available_memory() - kFreeMemory * double(workers());
  budget_ = options_.memory_bytes > 0 ? options_.memory_bytes : std::max(kFreeMemory, usable);
  return {.environment = supervisor_->greeting()};
}

double LocalPool::run(Work work) {
  scheduler_.emplace(std::move(work.tasks), workers(), budget_, work.weigh, work.settle, work.order,
                     work.revise);
  scheduler_->steer(std::move(work.steering));
  if (options_.search_seconds > 0) scheduler_->allow_searches(options_.search_seconds);
  tick_ = std::move(work.tick);
  return go_on();
}

double LocalPool::go_on() {
  const double began = now();
  supervisor_->run(*scheduler_, {options_.timeout_seconds, budget_, cores_for(options_)}, tick_);
  return (now() - began) * double(workers());
}

}  // namespace opdiff
