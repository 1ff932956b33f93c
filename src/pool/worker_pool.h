// Whoever does a run's tasks: this machine's workers, or a cluster's nodes.
#pragma once

#include "pool/scheduler.h"
#include "store/provenance.h"

namespace opdiff {

struct Work {
  std::vector<Task> tasks;  // to be started in this order
  Scheduler::Describe order;
  Scheduler::Weigh weigh;
  Scheduler::Settle settle;
  std::function<void()> tick;  // several times a second
  Scheduler::Revise revise;    // may be empty
  Scheduler::Steering steering;
};

class WorkerPool {
 public:
  virtual ~WorkerPool() = default;
  // Waits until there is a worker, and says how its verdicts come about. Throws UserError.
  virtual Provenance start() = 0;
  // Until every task is settled. Returns the seconds that the workers had between them. Throws
  // Interrupted, or UserError if workers cannot be kept alive. To stop sooner, `tick` throws.
  virtual double run(Work work) = 0;
};

}  // namespace opdiff
