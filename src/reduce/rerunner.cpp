#include "reduce/rerunner.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "run/interrupt.h"
#include "run/machine.h"
#include "run/stations.h"

namespace opdiff {
namespace {

constexpr double kLeastTimeout = 120;
constexpr double kUsableMemory = 0.9;

std::vector<Station> stations_for(std::span<const Row> rows, const Settings& settings) {
  for (const std::string& plugin : settings.plugins) {
    if (!std::filesystem::is_regular_file(plugin)) {
      throw UserError("the run's plugin " + plugin + " is missing");
    }
  }
  RunOptions options{.settings = settings, .checks = {}, .workers = 1};
  std::set<std::string> frameworks;
  for (const Row& row : rows) {
    frameworks.insert(framework_of(row.api));
    if (std::count(options.checks.begin(), options.checks.end(), row.check) == 0) {
      options.checks.push_back(row.check);
    }
  }
  catch_interrupts();
  return plan_stations(options, frameworks, 1);
}

}  // namespace

double timeout_for(const Row& row) {
  if (row.outcome.verdict == Verdict::timeout) return std::max(1.0, std::floor(row.seconds));
  return std::max(kLeastTimeout, std::ceil(20 * row.seconds));
}

Rerunner::Rerunner(std::span<const Row> rows, const Settings& settings)
    : supervisor_(stations_for(rows, settings)) {}

Outcome Rerunner::run(const std::string& line, const std::string& check, double timeout_seconds) {
  Outcome outcome;
  const double budget = std::max(kFreeMemory, kUsableMemory * available_memory() - kFreeMemory);
  Scheduler scheduler(
      {Task{0, 0}}, supervisor_.workers(), budget, [](const Task&) { return 0; },
      [&](const Task&, Result result) { outcome = std::move(result.outcome); });
  const auto order = [&](const Task&) { return Order{line, check}; };
  supervisor_.run(scheduler, {timeout_seconds, budget, usable_cores()}, {order, [] {}});
  return outcome;
}

}  // namespace opdiff
