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
  flaky.message = fmt::format("{} at first, {} in a fresh worker: {}", name_of(first.verdict),
                              name_of(second.verdict), first.message);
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

std::vector<Job> Scheduler::assign(size_t worker) {
  Worker& state = workers_[worker];
  std::vector<Job> jobs;
  if (std::optional<Job> job = next_waiting()) {
    state.reserved = job->bytes;
    jobs.push_back(std::move(*job));
  } else {
    const size_t share = queue_.size() / (2 * workers_.size());
    const auto timely = static_cast<size_t>(kBatchSeconds / std::max(state.seconds_per_case, 1e-6));
    const size_t count = std::clamp<size_t>(std::min(share, timely), 1, kLargestBatch);
    for (double bytes = 0; !queue_.empty() && jobs.size() < count && bytes < kBatchBytes;) {
      jobs.push_back({queue_.front()});
      bytes += weigh_(queue_.front());
      queue_.pop_front();
    }
  }
  state.batch.assign(jobs.begin(), jobs.end());
  return jobs;
}

std::optional<Job> Scheduler::next_waiting() {
  bool blocked = false;
  for (auto job = waiting_.begin(); job != waiting_.end(); ++job) {
    if (job->bytes == 0 || (!blocked && job->bytes <= free_memory())) {
      Job next = std::move(*job);
      waiting_.erase(job);
      return next;
    }
    blocked = true;
  }
  return std::nullopt;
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
  if (++job.kills >= kMostKills) {
    --unsettled_;
    settle_(job.task, std::move(result));
    return;
  }
  job.reference_first = true;
  retry(std::move(job), /*with_all_memory=*/true);
}

void Scheduler::retry(Job job, bool with_all_memory) {
  job.needs_fresh_worker = true;
  if (with_all_memory) job.bytes = budget_;
  waiting_.push_back(std::move(job));
}

Grant Scheduler::request_memory(size_t worker, uint32_t position, double bytes) {
  Job job = take(worker, position);
  const bool queue_ahead = std::any_of(waiting_.begin(), waiting_.end(),
                                       [](const Job& other) { return other.bytes > 0; });
  const bool fits = bytes <= free_memory() && (job.bytes > 0 || !queue_ahead);
  if (bytes <= budget_) job.bytes = bytes;
  if (bytes <= budget_ && !fits) {
    waiting_.push_back(std::move(job));
    return {Grant::later, budget_};
  }
  workers_[worker].reserved = job.bytes;
  workers_[worker].batch[position] = std::move(job);
  return {bytes <= budget_ ? Grant::granted : Grant::never, budget_};
}

void Scheduler::release(size_t worker) {
  Worker& state = workers_[worker];
  for (auto job = state.batch.rbegin(); job != state.batch.rend(); ++job) {
    if (!*job) continue;
    if ((*job)->needs_fresh_worker) {
      waiting_.push_front(std::move(**job));
    } else {
      queue_.push_front((*job)->task);
    }
  }
  state.batch.clear();
  state.reserved = 0;
}

double Scheduler::free_memory() const {
  double reserved = 0;
  for (const Worker& worker : workers_) reserved += worker.reserved;
  return budget_ - reserved;
}

}  // namespace opdiff
