#include "cluster/cluster_pool.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "pool/local_pool.h"

namespace opdiff {
namespace {

// Of tasks that are chosen as the run goes: enough for a round trip to a node.
constexpr uint64_t kWaitingPerWorker = 64;

// Empty if this machine cannot import the frameworks, as a login node may not.
std::string own_environment(const std::set<std::string>& frameworks) {
  RunOptions plain{.workers = 1};
  try {
    return LocalPool(plain, frameworks, 1).start().environment;
  } catch (const UserError&) {
    return "";
  }
}

void take_devices(Settings& settings, const Provenance& from) {
  const Settings chosen = settings_from_json(from.settings);
  if (settings.device == kAnyDevice) settings.device = chosen.device;
  if (settings.reference_device == kAnyDevice) settings.reference_device = chosen.reference_device;
}

}  // namespace

ClusterPool::ClusterPool(RunOptions& options, const std::set<std::string>& frameworks,
                         const Provenance& stored, Note note)
    : options_(options), frameworks_(frameworks), note_(std::move(note)), standard_(stored) {
  if (!options.devices.ids.empty()) {
    throw UserError("--device takes no ids with --ray: Ray chooses the devices");
  }
  if (!stored.settings.empty()) take_devices(options.settings, stored);
}

Provenance ClusterPool::start() {
  link_.emplace(options_.ray_address, request_text({options_, frameworks_}));
  // The code may have changed since the store's run. What is here counts, else the first node's.
  if (!standard_.settings.empty()) standard_.plugins = provenance_for(options_.settings).plugins;
  if (std::string own = own_environment(frameworks_); !own.empty()) {
    standard_.environment = std::move(own);
  } else if (!standard_.environment.empty()) {
    standard_.environment = without_digests(standard_.environment);
  }
  while (!admitted_any_) take_events();
  take_devices(options_.settings, standard_);
  // The nodes may have copies of the plugins, at other paths.
  Provenance provenance = provenance_for(options_.settings);
  provenance.environment = standard_.environment;
  return provenance;
}

double ClusterPool::run(Work work) {
  work_ = std::move(work);
  assigner_ = TaskAssigner(work_.tasks.size());
  for (const auto& [number, runner] : runners_) {
    if (runner.workers > 0) assigner_.join(number, runner.workers);
  }
  double worker_seconds = 0;
  const auto searches = [](const auto& runner) { return runner.second.doubts > 0; };
  for (ask_for_more(); !assigner_.done() || std::ranges::any_of(runners_, searches);
       ask_for_more()) {
    const double began = now();
    for (const auto& [number, runner] : runners_) {
      if (runner.workers == 0) continue;
      std::vector<Assignment> batch;
      for (const uint64_t task : assigner_.assign(number, began)) {
        batch.push_back({task, work_.order(work_.tasks[task]), work_.weigh(work_.tasks[task])});
      }
      if (!batch.empty()) link_->send(RayLink::message, number, encode_message(batch));
    }
    take_events();
    work_.tick();
    worker_seconds += (now() - began) * double(assigner_.workers());
  }
  return worker_seconds;
}

void ClusterPool::ask_for_more() {
  while (work_.steering.more && assigner_.waiting() <= kWaitingPerWorker * assigner_.workers()) {
    const std::vector<Task> tasks = work_.steering.more();
    if (tasks.empty()) return;
    for (const Task& task : tasks) {
      work_.tasks.push_back(task);
      assigner_.add_task();
    }
  }
}

void ClusterPool::take_events() {
  for (const auto& [kind, number, body] : link_->receive()) {
    if (kind == RayLink::failed) throw UserError(body);
    if (kind == RayLink::placed) runners_[number] = {body};
    const auto runner = runners_.find(number);
    if (runner == runners_.end()) continue;
    const bool admitted = runner->second.workers > 0;
    if (kind == RayLink::lost) drop(number, admitted ? "lost" : "refused", body);
    if (kind == RayLink::message) admitted ? take_answers(number, body) : admit(number, body);
  }
}

void ClusterPool::admit(uint32_t runner, std::string_view hello) {
  try {
    const auto [provenance, workers] = parse_hello(hello);
    if (const auto found = differences(standard_, provenance); !found.empty()) {
      throw UserError(contrast(found, "in this run", "there"));
    }
    standard_ = admitted_any_ ? joined(standard_, provenance) : provenance;
    admitted_any_ = true;
    runners_[runner].workers = workers;
    assigner_.join(runner, workers);
    note_(fmt::format("Node {} joins with {}", runners_[runner].node,
                      counted(int64_t(workers), "worker")));
  } catch (const UserError& error) {
    link_->send(RayLink::dismiss, runner);
    drop(runner, "refused", error.what());
  }
}

void ClusterPool::take_answers(uint32_t runner, std::string_view message) {
  try {
    for (Answer& answer : decode_message<std::vector<Answer>>(message)) {
      if (const auto revision = answer.revision) {
        if (answer.number >= work_.tasks.size()) throw Garbled();
        runners_[runner].doubts +=
            (revision == Revision::doubted) - (revision == Revision::cleared);
        work_.revise(work_.tasks[answer.number], *revision, std::move(answer.result));
        continue;
      }
      if (!assigner_.answer(runner, answer.number, now())) throw Garbled();
      work_.settle(work_.tasks[answer.number], std::move(answer.result));
    }
  } catch (const Garbled& garbled) {
    link_->send(RayLink::dismiss, runner);
    drop(runner, "lost", garbled.what());
  }
}

void ClusterPool::drop(uint32_t runner, const std::string& what, const std::string& why) {
  const auto returned = static_cast<int64_t>(assigner_.leave(runner));
  note_(fmt::format(
      "Node {} is {}{}: {}", runners_[runner].node, what,
      returned > 0 ? fmt::format(", and its {} will run elsewhere", counted(returned, "case")) : "",
      why));
  runners_.erase(runner);
}

}  // namespace opdiff
