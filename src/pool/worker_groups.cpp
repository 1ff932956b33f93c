#include "pool/worker_groups.h"

#include <algorithm>

#include "base/json.h"
#include "checks/checks.h"
#include "checks/e2e/options.h"
#include "devices/survey.h"
#include "os/machine.h"
#include "os/python.h"

namespace opdiff {
namespace {

// What a worker that runs ordinary cases comes to use beside its template.
constexpr double kWorkerBytes = 1 << 30;
constexpr size_t kWorkersPerSpare = 8;

// One thread each: a pool that exists before the fork hangs the child, workers are the
// parallelism, and a reduction's result must not depend on how many there are.
constexpr std::array kThreadVariables = {"OMP_NUM_THREADS", "MKL_NUM_THREADS",
                                         "OPENBLAS_NUM_THREADS"};

size_t workers_for_host(const RunOptions& options) {
  const double by_machine =
      std::min<double>(cores_for(options), available_memory() / kWorkerBytes - 1);
  return size_t(std::max(by_machine, 1.0));
}

bool needs_device_alone(const RunOptions& options) {
  return std::ranges::any_of(
      options.checks, [](const std::string& name) { return find_check(name)->needs_device_alone; });
}

// None where calls are timed, which another process would disturb. `e2e` may time them.
size_t spares_beside(const RunOptions& options, size_t workers) {
  const bool timed = std::ranges::any_of(options.checks, [](const std::string& name) {
    return find_check(name)->needs_device_alone || find_check(name)->judges_rows;
  });
  return timed ? 0 : 1 + workers / kWorkersPerSpare;
}

// `index` is the device's among those that the template can see, and `screen` that of the one
// that compares, or -1. python/opdiff/_frameworks/placement.py reads them.
WorkerGroup make_group(const RunOptions& options, const std::set<std::string>& frameworks,
                       const Placement& placement, int index, int screen) {
  const DeviceOptions& devices = options.devices;
  Json request = {{"settings", parse_json(to_json_text(options.settings))},
                  {"checks", options.checks},
                  {"frameworks", names_to_pass(frameworks)},
                  {"placement",
                   {{"kind", placement.kind},
                    {"index", index},
                    {"screen", devices.screen == DeviceOptions::host ? -1 : screen},
                    {"users", placement.users},
                    {"pinned", !placement.variable.empty()},
                    {"required_bytes", devices.required_bytes},
                    {"wait_seconds", devices.wait_seconds},
                    {"sanitized", devices.wrapper_error_status != 0}}}};
  std::vector<std::string> afresh = with_wrapper_defaults(devices.wrapper);
  for (std::string& word : python_command("_worker.template", {to_text(request)})) {
    afresh.push_back(std::move(word));
  }
  if (!devices.wrapper.empty()) {
    request["worker_command"] = afresh;
  } else if (!placement.devices.empty() || !options.settings.plugins.empty()) {
    // An import or a plugin may start a driver, or autograd's threads, and so spoil the forks.
    request["spare_command"] = afresh;
  }
  WorkerGroup group{{python_command("_worker.template", {to_text(request)})}};
  for (const char* name : kThreadVariables) group.command.environment[name] = "1";
  // Huge pages for the frameworks' tensors too.
  if (std::getenv("GLIBC_TUNABLES") == nullptr) {
    group.command.environment["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=1";
  }
  // A worker's last words must not be lost in a buffer.
  group.command.environment["PYTHONUNBUFFERED"] = "1";
  if (!devices.wrapper.empty()) group.wrapper_error_status = devices.wrapper_error_status;
  return group;
}

std::string third_party_kind(const Settings& settings) {
  const std::string name = e2e_options(settings.e2e).third_party_device;
  return parse_device_name(name.substr(0, name.find(':'))).kind;
}

// The subject and the reference are on the CPU. A table's third party may still use a device.
WorkerGroup host_group(const RunOptions& options, const std::set<std::string>& frameworks,
                       size_t tasks) {
  const Placement placement{third_party_kind(options.settings)};
  const bool host_only = placement.kind == "cpu";
  WorkerGroup group = make_group(options, frameworks, placement, 0, host_only ? 0 : -1);
  if (host_only) group.command.environment["CUDA_VISIBLE_DEVICES"] = "";
  const int asked = options.workers > 0 ? options.workers : options.devices.workers_per_device;
  const size_t usual = host_only ? workers_for_host(options) : 1;
  const size_t wanted = asked > 0 ? asked : usual;
  group.workers = needs_device_alone(options) ? 1 : std::clamp<size_t>(tasks, 1, wanted);
  group.spares = spares_beside(options, group.workers);
  return group;
}

std::vector<size_t> workers_by_device(const RunOptions& options, const std::vector<Device>& devices,
                                      size_t tasks) {
  const int asked = options.devices.workers_per_device;
  size_t most = asked > 0 ? asked : std::max(options.workers, 1);
  if (asked < 0) most = std::max<size_t>(workers_for_host(options) / devices.size(), 1);
  if (needs_device_alone(options) || options.devices.screen == DeviceOptions::second) most = 1;
  const size_t total = options.workers > 0 ? options.workers : most * devices.size();
  return share_workers(devices, std::clamp<size_t>(tasks, 1, total), most,
                       options.devices.required_bytes);
}

}  // namespace

int cores_for(const RunOptions& options) {
  return options.cores > 0 ? std::min(options.cores, usable_cores()) : usable_cores();
}

std::string framework_of(std::string_view api) { return std::string(api.substr(0, api.find('.'))); }

std::vector<WorkerGroup> plan_worker_groups(const RunOptions& options,
                                            const std::set<std::string>& frameworks, size_t tasks,
                                            const Placement& placement) {
  if (placement.devices.empty()) return {host_group(options, frameworks, tasks)};
  const size_t step = options.devices.screen == DeviceOptions::second ? 2 : 1;
  std::vector<Device> computing;
  for (size_t i = 0; i < placement.devices.size(); i += step) {
    computing.push_back(placement.devices[i]);
  }
  const std::vector<size_t> workers = workers_by_device(options, computing, tasks);

  std::vector<WorkerGroup> groups;
  for (size_t i = 0; i < computing.size(); ++i) {
    if (workers[i] == 0) continue;
    const Device& device = computing[i];
    const Device& comparing = placement.devices[i * step + step - 1];
    const bool pinned = !placement.variable.empty();
    WorkerGroup& group =
        groups.emplace_back(make_group(options, frameworks, placement, pinned ? 0 : device.id,
                                       pinned ? int(step) - 1 : comparing.id));
    if (pinned) {
      group.command.environment[placement.variable] =
          step == 1 ? device.pin : device.pin + ',' + comparing.pin;
    }
    group.workers = workers[i];
    group.spares = spares_beside(options, group.workers);
    group.device_bytes = device.total_bytes;
  }
  return groups;
}

}  // namespace opdiff
