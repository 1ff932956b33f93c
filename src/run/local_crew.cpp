#include "run/local_crew.h"

#include "base/clock.h"
#include "run/machine.h"

namespace opdiff {
namespace {

// The rest is for the system, and for the moment before the supervisor sees a case overgrow.
constexpr double kUsableMemory = 0.9;

}  // namespace

LocalCrew::LocalCrew(RunOptions& options, const std::set<std::string>& frameworks, size_t tasks)
    : options_(options) {
  const Placement placement = choose_devices(options, frameworks);
  stations_ = plan_stations(options, frameworks, tasks, placement);
}

size_t LocalCrew::workers() const {
  size_t count = 0;
  for (const Station& station : stations_) count += station.workers;
  return count;
}

Provenance LocalCrew::start() {
  supervisor_.emplace(stations_);
  const double usable = kUsableMemory * available_memory() - kFreeMemory * double(workers());
  budget_ = options_.memory_bytes > 0 ? options_.memory_bytes : std::max(kFreeMemory, usable);
  return {.environment = supervisor_->greeting()};
}

double LocalCrew::run(Work work) {
  const double began = now();
  scheduler_.emplace(std::move(work.tasks), workers(), budget_, work.weigh, work.settle);
  supervisor_->run(*scheduler_, {options_.timeout_seconds, budget_, cores_for(options_)},
                   {work.order, work.tick});
  return (now() - began) * double(workers());
}

}  // namespace opdiff
