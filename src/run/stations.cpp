#include "run/stations.h"

#include <algorithm>

#include "base/json.h"
#include "check/checks.h"
#include "run/machine.h"
#include "run/python.h"

namespace opdiff {
namespace {

// What a worker that runs ordinary cases comes to use beside its template.
constexpr double kWorkerBytes = 1 << 30;

// One thread each: a pool that exists before the fork hangs the child, workers are the
// parallelism, and a reduction's result must not depend on how many there are.
constexpr std::array kThreadVariables = {"OMP_NUM_THREADS", "MKL_NUM_THREADS",
                                         "OPENBLAS_NUM_THREADS"};

}  // namespace

std::string framework_of(std::string_view api) { return std::string(api.substr(0, api.find('.'))); }

std::vector<Station> plan_stations(const RunOptions& options,
                                   const std::set<std::string>& frameworks, size_t tasks) {
  const Json request = {{"settings", parse_json(to_json_text(options.settings))},
                        {"checks", options.checks},
                        {"paddle", frameworks.contains("paddle")},
                        {"torch", frameworks.contains("torch")}};
  Station station{{python_command("_template", {to_text(request)})}};
  for (const char* name : kThreadVariables) station.command.environment[name] = "1";
  // A worker's last words must not be lost in a buffer.
  station.command.environment["PYTHONUNBUFFERED"] = "1";
  station.command.environment["CUDA_VISIBLE_DEVICES"] = "";

  const double by_machine = std::min<double>(usable_cores(), available_memory() / kWorkerBytes - 1);
  const size_t wanted = options.workers > 0 ? options.workers : size_t(std::max(by_machine, 1.0));
  station.workers = std::clamp<size_t>(tasks, 1, wanted);
  for (const std::string& name : options.checks) {
    if (find_check(name)->needs_device_alone) station.workers = 1;
  }
  return {station};
}

}  // namespace opdiff
