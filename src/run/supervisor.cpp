#include "run/supervisor.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <csignal>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "run/interrupt.h"
#include "run/machine.h"

namespace opdiff {
namespace {

// A process fills a few gigabytes a second, so this often catches it within the spare memory.
constexpr double kWatchSeconds = 0.05;
constexpr size_t kIdleFailuresPerWorker = 5;
constexpr double kLastSpareBytes = 256 << 20;

[[noreturn]] void cannot_start(const std::string& what, const OutputTail& output) {
  const std::string said = last_words(output.text(), 4000);
  throw UserError(
      fmt::format("a worker could not start ({}){}{}", what, said.empty() ? "" : ":\n", said));
}

bool ran_out_of_memory(int wait_status, const OomWatch& oom) {
  return killed_by(wait_status, SIGKILL) && oom.kernel_has_killed().value_or(false);
}

std::string describe_death(int wait_status, const OomWatch& oom) {
  if (!ran_out_of_memory(wait_status, oom)) return describe_exit(wait_status);
  return fmt::format("the kernel killed it for lack of memory; {} is available",
                     human_bytes(available_memory()));
}

}  // namespace

Supervisor::Supervisor(std::vector<Station> stations) : stations_(std::move(stations)) {
  for (size_t station = 0; station < stations_.size(); ++station) {
    templates_.push_back(std::make_unique<TemplateProcess>(stations_[station].command));
    for (size_t i = 0; i < stations_[station].workers; ++i) slots_.push_back({station});
  }
  while (std::any_of(templates_.begin(), templates_.end(),
                     [](const auto& process) { return process->greeting().empty(); })) {
    wait_for_events();
  }
  greeting_ = templates_[0]->greeting();
}

Supervisor::~Supervisor() = default;

void Supervisor::run(Scheduler& scheduler, const Limits& limits, const Hooks& hooks) {
  scheduler_ = &scheduler;
  limits_ = limits;
  hooks_ = hooks;
  for (size_t slot = 0; slot < slots_.size(); ++slot) {
    const Station& station = stations_[slots_[slot].station];
    if (station.device_bytes) scheduler.place(slot, slots_[slot].station, *station.device_bytes);
    if (station.wrapper_error_status != 0) scheduler.hand_out_singly();
  }
  for (double watched = 0; !scheduler.done();) {
    for (size_t slot = 0; slot < slots_.size(); ++slot) dispatch(slot);
    if (now() - watched >= kWatchSeconds) {
      watch();
      hooks.tick();
      watched = now();
    }
    wait_for_events();
  }
}

void Supervisor::wait_for_events() {
  std::vector<pollfd> events;
  for (const auto& process : templates_) {
    events.push_back({process->output().fd(), POLLIN, 0});
    events.push_back({process->fd(), POLLIN, 0});
  }
  for (const Slot& slot : slots_) {
    events.push_back({slot.process ? slot.process->output.fd() : -1, POLLIN, 0});
    events.push_back({slot.connected ? slot.process->channel.fd() : -1, POLLIN, 0});
  }
  poll(events.data(), events.size(), static_cast<int>(kWatchSeconds * 1000));
  throw_if_interrupted();

  const pollfd* event = events.data() + 2 * templates_.size();
  for (size_t slot = 0; slot < slots_.size(); ++slot, event += 2) {
    if (event[0].revents != 0) slots_[slot].process->output.drain();
    if (event[1].revents != 0) hear_worker(slot);
  }
  for (size_t station = 0; station < templates_.size(); ++station) {
    if (events[2 * station].revents != 0) templates_[station]->output().drain();
    if (events[2 * station + 1].revents != 0) hear_template(station);
  }
}

void Supervisor::hear_template(size_t station) {
  TemplateProcess& process = *templates_[station];
  const auto exits = process.receive();
  for (size_t index = 0; index < slots_.size(); ++index) {
    Slot& slot = slots_[index];
    if (slot.station != station || !slot.process) continue;
    if (!exits) {
      // The workers die with their template; what they started would not.
      if (const pid_t pid = slot.process->status->pid; pid > 0) kill(-pid, SIGKILL);
      scheduler_->release(index);
      slot = {station};
      continue;
    }
    for (const WorkerExit& exit : *exits) {
      if (slot.process && exit.serial == slot.process->serial) bury(index, exit.wait_status);
    }
  }
  if (exits) return;

  const int status = process.wait_status();
  process.output().drain();
  const std::string what = describe_death(status, process.oom());
  // Once the run is under way, memory may be short only for the moment.
  const bool never_fits = greeting_.empty() && ran_out_of_memory(status, process.oom());
  if (process.greeting().empty() && (never_fits || !killed_from_outside(status))) {
    cannot_start(what, process.output());
  }
  note_failure(what, process.output());
  templates_[station] = std::make_unique<TemplateProcess>(stations_[station].command);
}

void Supervisor::hear_worker(size_t index) {
  Slot& slot = slots_[index];
  Channel& channel = slot.process->channel;
  slot.connected = channel.receive(/*wait=*/false);
  try {
    while (const auto message = channel.next()) {
      auto report = decode_message<Report>(*message);
      for (Result& result : report.results) {
        idle_failures_ = 0;
        if (stations_[slot.station].wrapper_error_status == 0) {
          scheduler_->finish(index, std::move(result));
          continue;
        }
        slot.held = std::move(result);
        // The worker takes this for the end of the run, and exits.
        shutdown(channel.fd(), SHUT_WR);
      }
      if (report.wanted_bytes > 0) {
        Grant grant = scheduler_->request_memory(index, report.position, report.wanted_bytes);
        channel.send(encode_message(grant));
      }
      if (report.idle && !slot.sentence && !slot.held) slot.busy = false;
    }
  } catch (const Garbled& garbled) {
    slot.connected = false;
    condemn(index, Sentence{Verdict::crash, garbled.what()});
  }
}

void Supervisor::dispatch(size_t index) {
  Slot& slot = slots_[index];
  TemplateProcess& parent = *templates_[slot.station];
  if (slot.busy || parent.greeting().empty()) return;
  const std::vector<Job> jobs = scheduler_->assign(index);
  if (jobs.empty()) return;

  if (jobs[0].alone && stations_[slot.station].device_bytes) clear_device_for(index);
  if (!slot.connected || jobs[0].needs_fresh_worker) {
    if (slot.process) parent.kill_worker(slot.process->serial);
    slot = {slot.station, parent.start_worker()};
    slot.connected = true;
    slot.baseline_bytes = resident_bytes(parent.pid()).value_or(0);
  }
  std::vector<Order> orders;
  for (const Job& job : jobs) {
    Order& order = orders.emplace_back(hooks_.order(job.task));
    order.steps_done = job.steps_done;
    order.granted_bytes = job.bytes;
    order.reference_first = job.reference_first;
    order.confirming = job.earlier != nullptr;
  }
  slot.busy = true;
  slot.dispatched = now();
  slot.process->output.clear();
  if (!slot.process->channel.send(encode_message(orders))) condemn(index, std::nullopt);
}

// The others are idle by now, but each still holds a context and its caches.
void Supervisor::clear_device_for(size_t index) {
  const size_t station = slots_[index].station;
  for (Slot& other : slots_) {
    if (other.station != station || !other.process) continue;
    templates_[station]->kill_worker(other.process->serial);
    other = {station};
  }
}

void Supervisor::bury(size_t index, int wait_status) {
  Slot& slot = slots_[index];
  if (slot.connected) hear_worker(index);
  WorkerProcess& worker = *slot.process;
  worker.output.drain();
  const int position = worker.status->position;
  const bool moved_on = slot.sentence && slot.sentenced_position != position;
  try {
    if (slot.held || (slot.busy && position >= 0 && !moved_on)) {
      Result result = slot.held ? after_wrapper(std::move(*slot.held), worker, wait_status,
                                                stations_[slot.station].wrapper_error_status)
                                : obituary(worker, wait_status, slot.sentence);
      if (!slot.sentence && killed_from_outside(wait_status)) {
        scheduler_->killed(index, std::move(result));
      } else {
        scheduler_->finish(index, std::move(result));
      }
    } else if (slot.busy) {
      note_failure(describe_death(wait_status, worker.oom), worker.output);
    }
  } catch (const Garbled&) {
    // It died on its way out of a case that it had already given back.
    note_failure(describe_exit(wait_status), worker.output);
  }
  scheduler_->release(index);
  slot = {slot.station};
}

void Supervisor::note_failure(const std::string& what, const OutputTail& output) {
  if (++idle_failures_ > kIdleFailuresPerWorker * slots_.size()) cannot_start(what, output);
}

void Supervisor::condemn(size_t index, std::optional<Sentence> sentence) {
  Slot& slot = slots_[index];
  slot.sentence = std::move(sentence);
  slot.sentenced_position = slot.process->status->position;
  templates_[slot.station]->kill_worker(slot.process->serial);
}

void Supervisor::watch() {
  const auto busy = std::count_if(slots_.begin(), slots_.end(), [](auto& s) { return s.busy; });
  for (size_t index = 0; index < slots_.size(); ++index) {
    Slot& slot = slots_[index];
    if (!slot.busy || slot.sentence) continue;
    const StatusPage& status = slot.process->status;
    status->threads = std::max<int>(1, limits_.cores / busy);
    // A worker may also hang before its first case or between two, where nothing is to blame.
    const double patience = limits_.timeout_seconds + (status->position < 0 ? 60 : 0);
    if (now() - std::max(status->started.load(), slot.dispatched) > patience) {
      condemn(index, Sentence{Verdict::timeout, fmt::format("still running after {:g} seconds",
                                                            limits_.timeout_seconds)});
    }
  }
  watch_memory();
}

// Predictions can be wrong. When the workers together outgrow the budget, or the machine is about
// to run out, the one that is furthest past its reservation goes.
void Supervisor::watch_memory() {
  double total = 0;
  double worst_excess = kFreeMemory;
  double worst_bytes = 0;
  std::optional<size_t> worst;
  for (size_t index = 0; index < slots_.size(); ++index) {
    const Slot& slot = slots_[index];
    if (!slot.process) continue;
    // Wait for one that is already dying to give its memory back.
    if (slot.sentence) return;
    const double bytes =
        std::max(0.0, resident_bytes(slot.process->status->pid).value_or(0) - slot.baseline_bytes);
    total += bytes;
    if (const double excess = bytes - scheduler_->reserved_by(index); excess > worst_excess) {
      worst_excess = excess;
      worst_bytes = bytes;
      worst = index;
    }
  }
  if (!worst) return;
  const double allowed = limits_.memory_budget + kFreeMemory * double(slots_.size());
  if (total <= allowed && available_memory() > kLastSpareBytes) return;
  slots_[*worst].busy = true;
  condemn(*worst, Sentence{Verdict::oom,
                           fmt::format("grew to {}, and the run has {}", human_bytes(worst_bytes),
                                       human_bytes(limits_.memory_budget))});
}

}  // namespace opdiff
