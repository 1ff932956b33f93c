#include "pool/scheduler.h"

#include <algorithm>

#include "verdict/failures.h"

namespace opdiff {
namespace {

// A batch is long enough to hide the round trip, and short enough to share out evenly.
constexpr double kBatchSeconds = 0.2;
constexpr size_t kLargestBatch = 512;
constexpr double kBatchBytes = 32 << 20;
// For each worker. A damaged one would otherwise go on making victims.
constexpr size_t kMostUnconfirmed = 32;
constexpr int kMostKills = 3;
// So many that chance does not explain them. A case that kills itself must still end.
constexpr int kMostOutsideKills = 10;
// Of the fills of one case. Each hang costs the time limit twice.
constexpr size_t kMostSparedCrashes = 3;
constexpr size_t kMostSparedHangs = 1;

bool deserves_second_attempt(const Outcome& outcome) {
  // A crash in the reference may be damage left by an earlier case, or by the subject.
  return is_finding(outcome) || outcome.verdict == Verdict::crash ||
         outcome.verdict == Verdict::oom;
}

// Whether the second attempt has the last word, whatever the first showed.
bool second_decides(const Outcome& first, const Result& second) {
  // Running out of memory beside other cases is no fault if the case fits alone. And only a watched
  // attempt can tell which side changed the state, or a final one whether the reference is at
  // fault.
  return is_finding(second.outcome) || first.verdict == Verdict::oom ||
         (first.kind == Kind::state_changed && second.changed_state) ||
         (first.verdict == Verdict::mismatch && second.overruled);
}

Outcome final_outcome(const Outcome& first, Outcome second) {
  if (!is_finding(first)) return second;
  // Damage that the subject does to the heap may kill either side.
  if (first.verdict == Verdict::crash && second.verdict == Verdict::crash) return first;
  return flaky_outcome(first, second);
}

// A fill that ends its worker, twice over, must not hide what the case's other fills show.
bool deserves_other_fills(const Job& job, const Outcome& second) {
  const bool hung = second.verdict == Verdict::timeout;
  const bool died = hung || second.verdict == Verdict::crash || second.verdict == Verdict::oom;
  return job.earlier && died && job.order.only_fill.empty() && !fill_of(second).empty() &&
         job.deaths.size() < (hung ? kMostSparedHangs : kMostSparedCrashes);
}

Outcome with_deaths(const std::vector<Outcome>& deaths, const Outcome& rest) {
  std::vector<Outcome> failures;
  const auto add = [&](const Outcome& outcome) {
    for (Outcome& one : failures_of(outcome)) {
      const auto repeats = [&](const Outcome& other) { return fill_of(other) == fill_of(one); };
      if (is_finding(one) && std::ranges::none_of(failures, repeats))
        failures.push_back(std::move(one));
    }
  };
  std::ranges::for_each(deaths, add);
  add(rest);
  if (!failures.empty()) return worst_of(std::move(failures));
  Outcome outcome = rest;
  add_note(outcome, "the reference did not survive " + text_detail(deaths[0].details, "fill"));
  return outcome;
}

std::shared_ptr<const PastCase> past_of(Job job, const Result& result = {}) {
  Order& order = job.order;
  order.granted_bytes = job.bytes;
  order.reference_first = order.confirming = order.watched = order.provisional = false;
  return std::make_shared<PastCase>(
      PastCase{job.task, std::move(order), result.operator_name, result.seconds});
}

}  // namespace

Scheduler::Scheduler(std::vector<Task> tasks, size_t workers, double memory_budget, Weigh weigh,
                     Settle settle, Describe describe, Revise revise)
    : queue_(tasks.begin(), tasks.end()),
      workers_(workers),
      foreground_(workers),
      budget_(memory_budget),
      unsettled_(tasks.size()),
      weigh_(std::move(weigh)),
      describe_(describe ? std::move(describe) : [](const Task&) { return Order(); }),
      finder_(std::move(settle), std::move(revise)) {}

void Scheduler::add(const Task& task) {
  queue_.push_back(task);
  ++unsettled_;
}

void Scheduler::ask_for_more() {
  if (!steering_.more || !queue_.empty() || !apart_.empty()) return;
  for (const Task& task : steering_.more()) add(task);
}

bool Scheduler::done() {
  if (unsettled_ == 0) ask_for_more();
  return unsettled_ == 0 && !finder_.busy();
}

void Scheduler::place(size_t worker, size_t device, double device_bytes) {
  workers_[worker].device = device;
  workers_[worker].device_bytes = device_bytes;
}

void Scheduler::set_background(size_t worker, bool available) {
  workers_.resize(std::max(workers_.size(), worker + 1));
  workers_[worker].background = true;
  workers_[worker].available = available;
}

bool Scheduler::has_background_work(size_t worker) const {
  if (!workers_[worker].available || must_stand_back(worker)) return false;
  return next_experiment_ || finder_.has_experiment() || takes_apart_tasks(workers_[worker]) ||
         std::ranges::any_of(waiting_, [&](const Job& job) { return takes(worker, job); });
}

// On an accelerator the spare that this would use up is too slow to replace.
bool Scheduler::takes_apart_tasks(const Worker& state) const {
  return !apart_.empty() && !(state.background && state.device);
}

// Only while it has other work.
bool Scheduler::leaves_to_background(size_t worker) const {
  const auto helps = [](const Worker& other) { return other.background && other.available; };
  return !workers_[worker].background && (!queue_.empty() || !apart_.empty()) &&
         waiting_.size() < kMostUnconfirmed * foreground_ && std::ranges::any_of(workers_, helps);
}

bool Scheduler::takes(size_t worker, const Job& job) const {
  // What needs memory waits its turn for it, which a busy background would hold up.
  const bool suits_background = job.needs_fresh_worker && job.bytes == 0 && !job.alone;
  if (workers_[worker].background) return suits_background;
  // Until a crash is confirmed, the operator's other lines are not kept apart.
  const bool urgent =
      job.earlier && job.earlier->verdict == Verdict::crash && !finder_.has_crashed(job.order);
  return !suits_background || urgent || !leaves_to_background(worker);
}

// Whether another worker has the device to itself, or waits for that.
bool Scheduler::must_stand_back(size_t worker) const {
  return any_neighbour(worker, [](const Worker& other) {
    return other.next || (!other.batch.empty() && other.batch[0] && other.batch[0]->alone);
  });
}

std::vector<Job> Scheduler::assign(size_t worker) {
  const auto is_busy = [](const Worker& other) {
    return std::ranges::any_of(other.batch, [](auto& job) { return bool(job); });
  };
  Worker& state = workers_[worker];
  take_back_batch(state);
  if (must_stand_back(worker)) return {};
  if (!state.background) ask_for_more();
  std::vector<Job> jobs;
  if (!state.next) state.next = next_waiting(worker);
  if (state.next) {
    state.reserved = state.next->bytes;
    if (state.next->alone && any_neighbour(worker, is_busy)) return {};
    jobs.push_back(*std::exchange(state.next, std::nullopt));
  } else {
    if (!leaves_to_background(worker)) jobs = start_experiment(worker);
    if (jobs.empty()) jobs = fill_batch(state);
  }
  if (jobs.empty()) return {};
  if (!state.experiment) {
    Job& first = jobs[0];
    first.order.steps_done = first.steps_done;
    first.order.granted_bytes = first.bytes;
    first.order.reference_first = first.reference_first;
    first.order.confirming = first.earlier != nullptr;
    first.order.watched |= first.order.confirming;
    // On an accelerator a needless second attempt costs far more than the exact reference.
    for (Job& job : jobs) job.order.provisional = !job.earlier && !state.device;
  }
  state.batch.assign(jobs.begin(), jobs.end());
  const bool doubted = std::exchange(state.doubted, false);
  if (!may_follow(state, jobs[0].order) || doubted) jobs[0].needs_fresh_worker = true;
  if (jobs[0].needs_fresh_worker) renew(worker);
  return jobs;
}

std::vector<Job> Scheduler::fill_batch(const Worker& state) {
  const auto timely = static_cast<size_t>(kBatchSeconds / std::max(state.seconds_per_case, 1e-6));
  std::vector<Job> jobs;
  const auto fill_from = [&](std::deque<Task>& tasks, bool mixed) {
    const size_t share = tasks.size() / (steering_.more ? 1 : 2 * foreground_);
    const size_t count =
        std::clamp<size_t>(std::min(share, timely), 1, singly_ ? 1 : kLargestBatch);
    for (double bytes = 0; !tasks.empty() && jobs.size() < count && bytes < kBatchBytes;) {
      Job job{tasks.front(), describe_(tasks.front())};
      tasks.pop_front();
      if (mixed && finder_.has_crashed(job.order)) {
        apart_[std::string(job.order.api())].push_back(job.task);
        continue;
      }
      bytes += weigh_(job.task);
      jobs.push_back(std::move(job));
    }
  };
  if (!state.background) fill_from(queue_, /*mixed=*/true);
  if (!jobs.empty() || !takes_apart_tasks(state)) return jobs;
  auto tasks = apart_.find(state.kept_for);
  if (tasks == apart_.end()) tasks = apart_.begin();
  fill_from(tasks->second, /*mixed=*/false);
  if (tasks->second.empty()) apart_.erase(tasks);
  return jobs;
}

// An operator that has crashed shares a process with no other.
bool Scheduler::may_follow(Worker& state, const Order& order) {
  const std::string_view kept_for = finder_.has_crashed(order) ? order.api() : "";
  const size_t crashed = finder_.crashed_operators();
  const bool news = std::exchange(state.crashed_operators, crashed) != crashed;
  if (std::exchange(state.kept_for, kept_for) != kept_for) return state.history.empty();
  if (!news) return true;
  const PastCases past = state.history.cases();
  return std::ranges::none_of(past, [&](const auto& earlier) {
    return finder_.has_crashed(earlier->order) && earlier->order.api() != kept_for;
  });
}

std::vector<Job> Scheduler::start_experiment(size_t worker) {
  if (!next_experiment_) {
    std::shared_ptr<CulpritFinder::Inquiry> inquiry = finder_.next();
    if (!inquiry) return {};
    next_experiment_ = {inquiry, inquiry->search.experiment()};
    for (const Order& order : next_experiment_->orders) {
      next_experiment_->bytes = std::max(next_experiment_->bytes, order.granted_bytes);
    }
  }
  if (const double bytes = next_experiment_->bytes; bytes > 0 && !fits(worker, bytes)) return {};
  Worker& state = workers_[worker];
  state.experiment = std::exchange(next_experiment_, std::nullopt);
  state.reserved = state.experiment->bytes;
  std::vector<Job> jobs;
  for (const Order& order : state.experiment->orders) jobs.push_back({{}, order});
  jobs[0].needs_fresh_worker = true;
  return jobs;
}

void Scheduler::observe(Worker& state, Result result) {
  Experiment& experiment = *state.experiment;
  const Outcome& outcome = result.outcome;
  const bool last = result.position + 1 == state.batch.size();
  // A suspect may have a finding of its own, and that says nothing of what it does to others.
  const bool ends_worker = outcome.verdict == Verdict::crash ||
                           outcome.verdict == Verdict::timeout || result.changed_state;
  experiment.seconds += result.seconds;
  experiment.complete |= last && outcome.verdict != Verdict::oom;
  if (experiment.failure || !went_wrong(outcome) || !(last || ends_worker)) return;
  experiment.failure = {std::move(result.outcome), !last};
  experiment.complete = true;
}

// The cases before the one that killed a worker may not have been reported.
void Scheduler::record_before(Worker& state, uint32_t position) {
  for (; state.recorded < position; ++state.recorded) {
    if (const std::optional<Job>& job = state.batch[state.recorded]) {
      finder_.expect(job->task);
      state.history.add(past_of(*job));
    }
  }
}

std::optional<Job> Scheduler::next_waiting(size_t worker) {
  bool blocked = false;
  for (auto job = waiting_.begin(); job != waiting_.end(); ++job) {
    if (!takes(worker, *job)) continue;
    if (job->bytes == 0 || (!blocked && fits(worker, job->bytes))) {
      Job next = std::move(*job);
      waiting_.erase(job);
      return next;
    }
    blocked = true;
  }
  return std::nullopt;
}

bool Scheduler::fits(size_t worker, double bytes) const {
  const Worker& state = workers_[worker];
  double reserved = 0;
  double on_device = 0;
  for (const Worker& other : workers_) {
    reserved += other.reserved;
    if (other.device == state.device) on_device += other.reserved;
  }
  if (bytes > budget_ - reserved) return false;
  // Whether it fits the device at all is for the worker to say, which knows what stays on the host.
  return state.device_bytes == 0 || on_device == 0 || on_device + bytes <= state.device_bytes;
}

bool Scheduler::any_neighbour(size_t worker, const std::function<bool(const Worker&)>& test) const {
  const Worker& state = workers_[worker];
  return state.device && std::ranges::any_of(workers_, [&](const Worker& other) {
           return &other != &state && other.device == state.device && test(other);
         });
}

Job Scheduler::take(size_t worker, uint32_t position) {
  Worker& state = workers_[worker];
  if (position >= state.batch.size() || !state.batch[position]) throw Garbled();
  Job job = *std::exchange(state.batch[position], std::nullopt);
  if (job.bytes > 0) state.reserved = 0;
  return job;
}

void Scheduler::finish(size_t worker, Result result) {
  Job job = take(worker, result.position);
  Worker& state = workers_[worker];
  if (state.experiment) return observe(state, std::move(result));
  double& pace = state.seconds_per_case;
  pace = result.position == 0 ? result.seconds
                              : pace + (result.seconds - pace) / (result.position + 1);
  record_before(state, result.position);

  Outcome& outcome = result.outcome;
  // The account is of the workers' time, and they do not wait for the background.
  if (state.background) result.spent = {};
  result.spent = job.spent += result.spent;
  if (result.steps_done > job.steps_done && outcome.verdict == Verdict::pass) {
    job.steps_done = result.steps_done;
    retry(std::move(job), /*with_all_memory=*/false);
    return;
  }
  if (!job.earlier && deserves_second_attempt(outcome) &&
      (!steering_.confirms || steering_.confirms(job.task, result))) {
    const bool out_of_memory = outcome.verdict == Verdict::oom;
    job.reference_first = out_of_memory || outcome.side == Side::reference;
    finder_.expect(job.task);
    auto past = past_of(job, result);
    job.suspects = state.history.cases();
    job.failed_in = worker;
    state.history.add(std::move(past));
    job.earlier = std::make_shared<Outcome>(std::move(outcome));
    retry(std::move(job), out_of_memory);
    return;
  }
  if (deserves_other_fills(job, outcome)) {
    job.order.spared_fills.push_back(fill_of(outcome));
    job.deaths.push_back(
        second_decides(*job.earlier, result) ? outcome : final_outcome(*job.earlier, outcome));
    job.earlier.reset();
    job.reference_first = false;
    retry(std::move(job), /*with_all_memory=*/false);
    return;
  }
  const std::vector<Outcome> deaths = std::move(job.deaths);
  const std::shared_ptr<const Outcome> first = std::move(job.earlier);
  const PastCases suspects = std::move(job.suspects);
  const size_t failed_in = job.failed_in;
  const auto past = past_of(std::move(job), result);
  state.history.add(past);
  --unsettled_;
  if (first && !second_decides(*first, result)) {
    workers_[failed_in].doubted |= failed_in != worker;
    if (deaths.empty() && !suspects.empty() && !deserves_second_attempt(outcome)) {
      return finder_.open(past, *first, std::move(result), suspects);
    }
    outcome = final_outcome(*first, std::move(outcome));
  }
  if (!deaths.empty()) outcome = with_deaths(deaths, outcome);
  finder_.close(past, std::move(result));
}

void Scheduler::watch_again(size_t worker, uint32_t position) {
  Worker& state = workers_[worker];
  if (state.experiment) return;
  for (uint32_t i = 0; i <= position && i < state.batch.size(); ++i) {
    if (state.batch[i]) state.batch[i]->order.watched = true;
  }
}

void Scheduler::killed(size_t worker, Result result) {
  Job job = take(worker, result.position);
  if (workers_[worker].experiment) return;
  result.spent = job.spent += result.spent;
  const bool for_memory = result.outcome.verdict == Verdict::oom;
  if (for_memory ? ++job.kills >= kMostKills : ++job.outside_kills >= kMostOutsideKills) {
    --unsettled_;
    const auto past = past_of(std::move(job), result);
    finder_.close(past, std::move(result));
    return;
  }
  // A kill from outside must not change how the case runs, or it could change the verdict.
  job.reference_first |= for_memory;
  const bool with_all_memory = for_memory || job.alone;
  retry(std::move(job), with_all_memory);
}

void Scheduler::retry(Job job, bool with_all_memory) {
  job.needs_fresh_worker = true;
  if (with_all_memory) job.bytes = budget_;
  job.alone = with_all_memory;
  waiting_.push_back(std::move(job));
}

Grant Scheduler::request_memory(size_t worker, uint32_t position, double bytes) {
  // An experiment has what its cases needed before.
  if (workers_[worker].experiment) return {Grant::never, budget_};
  Job job = take(worker, position);
  const bool queue_ahead =
      std::ranges::any_of(waiting_, [](const Job& other) { return other.bytes > 0; });
  const bool has_room = fits(worker, bytes) && (job.bytes > 0 || !queue_ahead);
  if (bytes <= budget_) job.bytes = bytes;
  if (bytes <= budget_ && !has_room) {
    waiting_.push_back(std::move(job));
    return {Grant::later, budget_};
  }
  workers_[worker].reserved = job.bytes;
  workers_[worker].batch[position] = std::move(job);
  return {bytes <= budget_ ? Grant::granted : Grant::never, budget_};
}

void Scheduler::take_back_batch(Worker& state) {
  state.recorded = 0;
  if (auto experiment = std::exchange(state.experiment, std::nullopt)) {
    state.batch.clear();
    state.reserved = 0;
    finder_.report(std::move(experiment->inquiry), std::move(experiment->failure),
                   experiment->complete, experiment->seconds);
  }
  for (auto job = state.batch.rbegin(); job != state.batch.rend(); ++job) {
    if (!*job) continue;
    if ((*job)->needs_fresh_worker || (*job)->order.watched) {
      waiting_.push_front(std::move(**job));
    } else {
      queue_.push_front((*job)->task);
    }
  }
  state.batch.clear();
}

void Scheduler::release(size_t worker) {
  Worker& state = workers_[worker];
  take_back_batch(state);
  if (state.next) waiting_.push_front(*std::exchange(state.next, std::nullopt));
  state.reserved = 0;
  renew(worker);
}

}  // namespace opdiff
