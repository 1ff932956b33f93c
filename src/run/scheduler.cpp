#include "run/scheduler.h"

#include <fmt/format.h>

#include <algorithm>

namespace opdiff {
namespace {

// A batch is long enough to hide the round trip, and short enough to share out evenly.
constexpr double kBatchSeconds = 0.05;
constexpr size_t kLargestBatch = 512;
constexpr double kBatchBytes = 32 << 20;
constexpr int kMostKills = 3;
// So many that chance does not explain them. A case that kills itself must still end.
constexpr int kMostOutsideKills = 10;

bool deserves_second_attempt(const Outcome& outcome) {
  // A crash in the reference may be damage left by an earlier case, or by the subject.
  return is_finding(outcome) || outcome.verdict == Verdict::crash ||
         outcome.verdict == Verdict::oom;
}

Outcome final_outcome(const Outcome& first, Outcome second) {
  // Running out of memory beside other cases is no fault if the case fits alone.
  if (is_finding(second) || !is_finding(first) || first.verdict == Verdict::oom) return second;
  // Damage that the subject does to the heap may kill either side.
  if (first.verdict == Verdict::crash && second.verdict == Verdict::crash) return first;
  Outcome flaky = first;
  flaky.verdict = Verdict::flaky;
  const bool by_reference = second.verdict != Verdict::pass && second.side == Side::reference;
  flaky.message = fmt::format("{} at first, {}{} in a fresh worker: {}", name_of(first.verdict),
                              name_of(second.verdict),
                              by_reference ? " on the reference's side" : "", first.message);
  add_text_detail(flaky.details, "first_verdict", name_of(first.verdict));
  return flaky;
}

}  // namespace

Scheduler::Scheduler(std::vector<Task> tasks, size_t workers, double memory_budget, Weigh weigh,
                     Settle settle)
    : queue_(tasks.begin(), tasks.end()),
      workers_(workers),
      budget_(memory_budget),
      unsettled_(tasks.size()),
      weigh_(std::move(weigh)),
      settle_(std::move(settle)) {}

void Scheduler::add(const Task& task) {
  queue_.push_back(task);
  ++unsettled_;
}

void Scheduler::place(size_t worker, size_t device, double device_bytes) {
  workers_[worker].device = device;
  workers_[worker].device_bytes = device_bytes;
}

std::vector<Job> Scheduler::assign(size_t worker) {
  const auto holds_device = [](const Worker& other) {
    return other.next || (!other.batch.empty() && other.batch[0] && other.batch[0]->alone);
  };
  const auto is_busy = [](const Worker& other) {
    return std::any_of(other.batch.begin(), other.batch.end(), [](auto& job) { return bool(job); });
  };
  Worker& state = workers_[worker];
  take_back_batch(state);
  if (any_neighbour(worker, holds_device)) return {};
  std::vector<Job> jobs;
  if (!state.next) state.next = next_waiting(worker);
  if (state.next) {
    state.reserved = state.next->bytes;
    if (state.next->alone && any_neighbour(worker, is_busy)) return {};
    jobs.push_back(*std::exchange(state.next, std::nullopt));
  } else {
    const size_t share = queue_.size() / (2 * workers_.size());
    const auto timely = static_cast<size_t>(kBatchSeconds / std::max(state.seconds_per_case, 1e-6));
    const size_t count =
        std::clamp<size_t>(std::min(share, timely), 1, singly_ ? 1 : kLargestBatch);
    for (double bytes = 0; !queue_.empty() && jobs.size() < count && bytes < kBatchBytes;) {
      jobs.push_back({queue_.front()});
      bytes += weigh_(queue_.front());
      queue_.pop_front();
    }
  }
  state.batch.assign(jobs.begin(), jobs.end());
  return jobs;
}

std::optional<Job> Scheduler::next_waiting(size_t worker) {
  bool blocked = false;
  for (auto job = waiting_.begin(); job != waiting_.end(); ++job) {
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
  if (bytes > free_memory()) return false;
  const Worker& state = workers_[worker];
  if (state.device_bytes == 0) return true;
  double taken = 0;
  for (const Worker& other : workers_) taken += other.device == state.device ? other.reserved : 0;
  // Whether it fits the device at all is for the worker to say, which knows what stays on the host.
  return taken == 0 || taken + bytes <= state.device_bytes;
}

bool Scheduler::any_neighbour(size_t worker, const std::function<bool(const Worker&)>& test) const {
  const Worker& state = workers_[worker];
  return state.device && std::any_of(workers_.begin(), workers_.end(), [&](const Worker& other) {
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
  double& pace = workers_[worker].seconds_per_case;
  pace = result.position == 0 ? result.seconds
                              : pace + (result.seconds - pace) / (result.position + 1);

  Outcome& outcome = result.outcome;
  result.spent = job.spent += result.spent;
  if (result.steps_done > job.steps_done && outcome.verdict == Verdict::pass) {
    job.steps_done = result.steps_done;
    retry(std::move(job), /*with_all_memory=*/false);
    return;
  }
  if (!job.earlier && deserves_second_attempt(outcome)) {
    const bool out_of_memory = outcome.verdict == Verdict::oom;
    job.reference_first = out_of_memory || outcome.side == Side::reference;
    job.earlier = std::make_shared<Outcome>(std::move(outcome));
    retry(std::move(job), out_of_memory);
    return;
  }
  if (job.earlier) outcome = final_outcome(*job.earlier, std::move(outcome));
  --unsettled_;
  settle_(job.task, std::move(result));
}

void Scheduler::killed(size_t worker, Result result) {
  Job job = take(worker, result.position);
  result.spent = job.spent += result.spent;
  const bool for_memory = result.outcome.verdict == Verdict::oom;
  if (for_memory ? ++job.kills >= kMostKills : ++job.outside_kills >= kMostOutsideKills) {
    --unsettled_;
    settle_(job.task, std::move(result));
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
  Job job = take(worker, position);
  const bool queue_ahead = std::any_of(waiting_.begin(), waiting_.end(),
                                       [](const Job& other) { return other.bytes > 0; });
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
  for (auto job = state.batch.rbegin(); job != state.batch.rend(); ++job) {
    if (!*job) continue;
    if ((*job)->needs_fresh_worker) {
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
}

double Scheduler::free_memory() const {
  double reserved = 0;
  for (const Worker& worker : workers_) reserved += worker.reserved;
  return budget_ - reserved;
}

}  // namespace opdiff
