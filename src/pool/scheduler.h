// Every decision of a run, and no system call: what a worker does next, when a failure is tried
// again, and who may have memory. Workers are numbered slots; the supervisor keeps processes
// behind them.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "pool/culprit_finder.h"

namespace opdiff {

struct Job {
  Task task;
  Order order;
  double bytes = 0;  // reserved while it runs; 0 until it has asked
  bool needs_fresh_worker = false;
  bool reference_first = false;
  bool alone = false;  // with its accelerator to itself
  int kills = 0;       // by the kernel, for memory
  int outside_kills = 0;
  int steps_done = 0;                      // see Host::go_on_afresh
  std::shared_ptr<const Outcome> earlier;  // the failure that this attempt is to confirm
  size_t failed_in = 0;                    // the worker of that failure
  PastCases suspects;                      // what the worker of that failure had run before
  Spent spent;                             // by earlier attempts
  std::vector<Outcome> deaths;             // on the fills that the order now spares
};

class Scheduler {
 public:
  using Settle = CulpritFinder::Settle;
  using Revise = CulpritFinder::Revise;
  using Describe = std::function<Order(const Task&)>;
  // A case's size in bytes, as far as its line tells.
  using Weigh = std::function<double(const Task&)>;

  // For a run that chooses its tasks as it goes. Each function may be empty.
  struct Steering {
    // Asked whenever no task waits. The run ends once all are settled and it gives none.
    std::function<std::vector<Task>()> more;
    // Whether a failure is worth a fresh worker. A cluster's nodes confirm all, and do not ask.
    std::function<bool(const Task&, const Result&)> confirms;
  };

  // Tasks are handed out in order. `settle` is called once for each, with its result. Only
  // `revise` can change that.
  Scheduler(std::vector<Task> tasks, size_t workers, double memory_budget, Weigh weigh,
            Settle settle, Describe describe = {}, Revise revise = {});

  // One more, after the others.
  void add(const Task& task);
  // Says that a worker runs on an accelerator, with so much memory (0: unknown). The workers on one
  // device reserve no more than that between them.
  void place(size_t worker, size_t device, double device_bytes);
  // Adds a worker that takes only what needs a fresh process: second attempts and experiments.
  // While one is `available`, the others leave these to it, and keep their warm processes. Failing
  // those, on the CPU it takes the tasks of operators that have crashed.
  void set_background(size_t worker, bool available);
  bool has_background_work(size_t worker) const;
  // From now on a batch is one job.
  void hand_out_singly() { singly_ = true; }

  void steer(Steering steering) { steering_ = std::move(steering); }
  void allow_searches(double seconds) { finder_.allow(seconds); }

  bool done();

  // Gives an idle worker its next batch: empty if there is nothing for it now. The first job says
  // whether it needs a fresh worker. What is left of its last batch goes back first.
  std::vector<Job> assign(size_t worker);
  // These throw Garbled for a position that the worker does not hold.
  void finish(size_t worker, Result result);
  Grant request_memory(size_t worker, uint32_t position, double bytes);
  // As finish, for a kill that the supervisor did not send: it may not be the case's doing. The
  // verdict is `oom` if it was the kernel's.
  void killed(size_t worker, Result result);
  // The worker's unreported jobs up to `position` are to run again, watched.
  void watch_again(size_t worker, uint32_t position);
  // The worker's batch goes to a new process.
  void renew(size_t worker) { workers_[worker].history = {}; }
  // The worker is gone. Whatever it had not reported goes back, without blame.
  void release(size_t worker);

  double reserved_by(size_t worker) const { return workers_[worker].reserved; }

 private:
  struct Experiment {
    std::shared_ptr<CulpritFinder::Inquiry> inquiry;
    std::vector<Order> orders;
    double bytes = 0;
    std::optional<SeenFailure> failure;
    bool complete = false;
    double seconds = 0;
  };

  struct Worker {
    std::vector<std::optional<Job>> batch;
    double reserved = 0;
    double seconds_per_case = 1;
    std::optional<size_t> device;
    double device_bytes = 0;
    std::optional<Job> next;  // one that is to run alone, until the device's other workers are idle
    std::optional<Experiment> experiment;
    History history;
    uint32_t recorded = 0;  // how much of the batch is in the history
    std::string kept_for;   // the crashed operator that its process has run, if it has
    bool background = false;
    bool available = true;
    bool doubted = false;          // a failure in its process did not recur
    size_t crashed_operators = 0;  // how many were known at its last batch
  };

  void ask_for_more();
  std::vector<Job> fill_batch(const Worker& state);
  bool takes_apart_tasks(const Worker& state) const;
  std::vector<Job> start_experiment(size_t worker);
  bool may_follow(Worker& state, const Order& order);
  void observe(Worker& state, Result result);
  void record_before(Worker& state, uint32_t position);
  void take_back_batch(Worker& state);
  Job take(size_t worker, uint32_t position);
  bool leaves_to_background(size_t worker) const;
  bool takes(size_t worker, const Job& job) const;
  bool must_stand_back(size_t worker) const;
  std::optional<Job> next_waiting(size_t worker);
  bool fits(size_t worker, double bytes) const;
  // Whether `test` holds for another worker on the same accelerator.
  bool any_neighbour(size_t worker, const std::function<bool(const Worker&)>& test) const;
  void retry(Job job, bool with_all_memory);

  std::deque<Task> queue_;
  // Second attempts, and jobs that wait for memory. They get it in this order.
  std::deque<Job> waiting_;
  // The tasks of operators that have crashed. They come last, each operator in workers of its own.
  std::map<std::string, std::deque<Task>, std::less<>> apart_;
  std::optional<Experiment> next_experiment_;  // it waits for memory
  std::vector<Worker> workers_;
  size_t foreground_;  // how many of them are not in the background
  double budget_;
  size_t unsettled_;
  bool singly_ = false;
  Weigh weigh_;
  Describe describe_;
  Steering steering_;
  CulpritFinder finder_;
};

}  // namespace opdiff
