#include "pool/supervisor.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <csignal>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "os/interrupt.h"
#include "os/machine.h"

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

Supervisor::Supervisor(std::vector<WorkerGroup> groups) : groups_(std::move(groups)) {
  for (size_t group = 0; group < groups_.size(); ++group) {
    templates_.push_back(std::make_unique<TemplateProcess>(groups_[group].command));
    for (size_t i = 0; i < groups_[group].workers; ++i) workers_.push_back({group});
    spares_.emplace_back(groups_[group].spares);
  }
  foreground_ = workers_.size();
  for (size_t group = 0; group < groups_.size(); ++group) {
    for (size_t i = 0; i < groups_[group].spares; ++i) workers_.push_back({group});
  }
  started_.resize(workers_.size());
  while (std::ranges::any_of(templates_,
                             [](const auto& process) { return process->greeting().empty(); })) {
    wait_for_events();
  }
  greeting_ = templates_[0]->greeting();
}

void Supervisor::run(Scheduler& scheduler, const Limits& limits,
                     const std::function<void()>& tick) {
  scheduler_ = &scheduler;
  limits_ = limits;
  for (size_t index = 0; index < workers_.size(); ++index) {
    const WorkerGroup& group = groups_[workers_[index].group];
    if (is_background(index))
      scheduler.set_background(index, spares_[workers_[index].group].wanted());
    if (group.device_bytes) scheduler.place(index, workers_[index].group, *group.device_bytes);
    if (group.wrapper_error_status != 0) scheduler.hand_out_singly();
  }
  for (double watched = 0; !scheduler.done();) {
    for (size_t index = 0; index < workers_.size(); ++index) dispatch(index);
    if (now() - watched >= kWatchSeconds) {
      watch();
      tick();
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
  for (const WorkerState& state : workers_) {
    events.push_back({state.process ? state.process->output.fd() : -1, POLLIN, 0});
    events.push_back({state.connected ? state.process->channel.fd() : -1, POLLIN, 0});
  }
  for (Spares& spares : spares_) spares.add_events(events);
  poll(events.data(), events.size(), static_cast<int>(kWatchSeconds * 1000));
  throw_if_interrupted();

  for (Spares& spares : spares_) spares.read();
  const pollfd* event = events.data() + 2 * templates_.size();
  for (size_t index = 0; index < workers_.size(); ++index, event += 2) {
    if (event[0].revents != 0) workers_[index].process->output.drain();
    if (event[1].revents != 0) read_worker(index);
  }
  for (size_t group = 0; group < templates_.size(); ++group) {
    if (events[2 * group].revents != 0) templates_[group]->output().drain();
    if (events[2 * group + 1].revents != 0) read_template(group);
  }
}

void Supervisor::read_template(size_t group) {
  TemplateProcess& process = *templates_[group];
  const auto exits = process.receive();
  for (size_t index = 0; index < workers_.size(); ++index) {
    WorkerState& state = workers_[index];
    if (state.group != group || !state.process) continue;
    if (!exits) {
      // The workers die with their template; what they started would not.
      if (const pid_t pid = state.process->status->pid; pid > 0) kill(-pid, SIGKILL);
      scheduler_->release(index);
      state = {group};
      continue;
    }
    for (const WorkerExit& exit : *exits) {
      if (state.process && exit.serial == state.process->serial)
        handle_exit(index, exit.wait_status);
    }
  }
  if (exits) {
    for (const WorkerExit& exit : *exits) spares_[group].note_exit(exit, process);
    return;
  }

  spares_[group].end_all(process);
  const int status = process.wait_status();
  process.output().drain();
  const std::string what = describe_death(status, process.oom());
  // Once the run is under way, memory may be short only for the moment.
  const bool never_fits = greeting_.empty() && ran_out_of_memory(status, process.oom());
  if (process.greeting().empty() && (never_fits || !killed_from_outside(status))) {
    cannot_start(what, process.output());
  }
  note_failure(what, process.output());
  templates_[group] = std::make_unique<TemplateProcess>(groups_[group].command);
}

void Supervisor::read_worker(size_t index) {
  WorkerState& state = workers_[index];
  Channel& channel = state.process->channel;
  state.connected = channel.receive(/*wait=*/false);
  try {
    while (const auto message = channel.next()) {
      auto report = decode_message<Report>(*message);
      for (Result& result : report.results) {
        idle_failures_ = 0;
        if (groups_[state.group].wrapper_error_status == 0) {
          scheduler_->finish(index, std::move(result));
          continue;
        }
        state.held = std::move(result);
        // The worker takes this for the end of the run, and exits.
        shutdown(channel.fd(), SHUT_WR);
      }
      if (report.state_changed) scheduler_->watch_again(index, report.position);
      if (report.wanted_bytes > 0) {
        Grant grant = scheduler_->request_memory(index, report.position, report.wanted_bytes);
        channel.send(encode_message(grant));
      }
      if (report.idle && !state.kill_reason && !state.held) state.busy = false;
    }
  } catch (const Garbled& garbled) {
    state.connected = false;
    stop_worker(index, KillReason{Verdict::crash, garbled.what()});
  }
}

void Supervisor::dispatch(size_t index) {
  WorkerState& state = workers_[index];
  TemplateProcess& parent = *templates_[state.group];
  if (state.busy || parent.greeting().empty()) return;
  if (is_background(index) && !can_confirm(index)) return;
  std::vector<Job> jobs = scheduler_->assign(index);
  if (jobs.empty()) return;

  if (jobs[0].alone && groups_[state.group].device_bytes) clear_device_for(index);
  if (!state.connected || jobs[0].needs_fresh_worker) replace_process(index, jobs[0].alone);
  std::vector<Order> orders;
  orders.reserve(jobs.size());
  state.timeouts.clear();
  for (Job& job : jobs) {
    const double own = job.order.timeout_seconds;
    state.timeouts.push_back(own > 0 ? own : limits_.timeout_seconds);
    orders.push_back(std::move(job.order));
  }
  state.busy = true;
  state.dispatched = now();
  state.process->output.clear();
  if (!state.process->channel.send(encode_message(orders))) stop_worker(index, std::nullopt);
}

// Only with a spare that has shown itself fit to run beside the workers.
bool Supervisor::can_confirm(size_t index) {
  WorkerState& state = workers_[index];
  TemplateProcess& parent = *templates_[state.group];
  Spares& spares = spares_[state.group];
  if (state.process) {
    parent.kill_worker(state.process->serial);
    scheduler_->release(index);
    state = {state.group};
  }
  scheduler_->set_background(index, spares.wanted());
  if (!scheduler_->has_background_work(index)) return false;
  spares.replenish(parent);
  return spares.has_ready();
}

void Supervisor::replace_process(size_t index, bool alone) {
  WorkerState& state = workers_[index];
  TemplateProcess& parent = *templates_[state.group];
  if (state.process) parent.kill_worker(state.process->serial);
  // A run in which nothing goes wrong pays for no spare.
  const bool from_spares = (started_[index] || is_background(index)) && !alone;
  started_[index] = true;
  state = {state.group, from_spares ? spares_[state.group].take(parent) : parent.start_worker()};
  state.connected = true;
  scheduler_->renew(index);
  state.baseline_bytes = resident_bytes(parent.pid()).value_or(0);
}

// The others are idle by now, but each still holds a context and its caches.
void Supervisor::clear_device_for(size_t index) {
  const size_t group = workers_[index].group;
  spares_[group].end_all(*templates_[group]);
  for (WorkerState& other : workers_) {
    if (other.group != group || !other.process) continue;
    templates_[group]->kill_worker(other.process->serial);
    other = {group};
  }
}

void Supervisor::handle_exit(size_t index, int wait_status) {
  WorkerState& state = workers_[index];
  if (state.connected) read_worker(index);
  WorkerProcess& worker = *state.process;
  worker.output.drain();
  const int position = worker.status->position;
  const bool moved_on = state.kill_reason && state.killed_at_position != position;
  try {
    if (state.held || (state.busy && position >= 0 && !moved_on)) {
      Result result = state.held ? after_wrapper(std::move(*state.held), worker, wait_status,
                                                 groups_[state.group].wrapper_error_status)
                                 : exit_report(worker, wait_status, state.kill_reason);
      if (!state.kill_reason && killed_from_outside(wait_status)) {
        scheduler_->killed(index, std::move(result));
      } else {
        scheduler_->finish(index, std::move(result));
      }
    } else if (state.busy) {
      note_failure(describe_death(wait_status, worker.oom), worker.output);
    }
  } catch (const Garbled&) {
    // It died on its way out of a case that it had already given back.
    note_failure(describe_exit(wait_status), worker.output);
  }
  scheduler_->release(index);
  state = {state.group};
}

void Supervisor::note_failure(const std::string& what, const OutputTail& output) {
  if (++idle_failures_ > kIdleFailuresPerWorker * workers_.size()) cannot_start(what, output);
}

void Supervisor::stop_worker(size_t index, std::optional<KillReason> kill_reason) {
  WorkerState& state = workers_[index];
  state.kill_reason = std::move(kill_reason);
  state.killed_at_position = state.process->status->position;
  templates_[state.group]->kill_worker(state.process->serial);
}

void Supervisor::watch() {
  const auto busy = std::ranges::count_if(workers_, [](auto& s) { return s.busy; });
  for (size_t index = 0; index < workers_.size(); ++index) {
    WorkerState& state = workers_[index];
    if (!state.busy || state.kill_reason) continue;
    const StatusPage& status = state.process->status;
    status->threads = std::max<int>(1, limits_.cores / busy);
    // A worker may also hang before its first case or between two, where nothing is to blame.
    const auto position = static_cast<size_t>(status->position.load());
    const bool in_case = position < state.timeouts.size();
    const double timeout = in_case ? state.timeouts[position] : limits_.timeout_seconds;
    const double patience = timeout + (in_case ? 0 : 60);
    if (now() - std::max(status->started.load(), state.dispatched) > patience) {
      stop_worker(index, KillReason{Verdict::timeout,
                                    fmt::format("still running after {:g} seconds", timeout)});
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
  for (size_t index = 0; index < workers_.size(); ++index) {
    const WorkerState& state = workers_[index];
    if (!state.process) continue;
    // Wait for one that is already dying to give its memory back.
    if (state.kill_reason) return;
    const double bytes = std::max(
        0.0, resident_bytes(state.process->status->pid).value_or(0) - state.baseline_bytes);
    total += bytes;
    if (const double excess = bytes - scheduler_->reserved_by(index); excess > worst_excess) {
      worst_excess = excess;
      worst_bytes = bytes;
      worst = index;
    }
  }
  if (!worst) return;
  const double allowed = limits_.memory_budget + kFreeMemory * double(workers_.size());
  if (total <= allowed && available_memory() > kLastSpareBytes) return;
  workers_[*worst].busy = true;
  stop_worker(*worst, KillReason{Verdict::oom, fmt::format("grew to {}, and the run has {}",
                                                           human_bytes(worst_bytes),
                                                           human_bytes(limits_.memory_budget))});
}

}  // namespace opdiff
