// Which runner of a cluster gets which tasks. Tasks are numbers here, and there is no system call.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <vector>

namespace opdiff {

class TaskAssigner {
 public:
  explicit TaskAssigner(uint64_t tasks) : tasks_(tasks), unanswered_(tasks) {}

  bool done() const { return unanswered_ == 0; }
  size_t workers() const { return workers_; }
  // The tasks that no runner holds yet.
  uint64_t waiting() const { return tasks_ - next_ + returned_.size(); }
  void add_task() { ++tasks_, ++unanswered_; }

  void join(uint32_t runner, size_t workers);
  // Its tasks go to the others, before any new ones. Returns their number.
  size_t leave(uint32_t runner);
  // What the runner should be sent at this moment, in seconds: a task for each worker, and as many
  // more as it has lately needed to stay busy.
  std::vector<uint64_t> assign(uint32_t runner, double moment);
  // False if the runner does not hold the task.
  bool answer(uint32_t runner, uint64_t task, double moment);

 private:
  struct Runner {
    size_t workers;
    std::set<uint64_t> tasks;
    std::deque<double> answered;  // the moments of its latest answers
  };

  uint64_t tasks_;
  uint64_t unanswered_;
  uint64_t next_ = 0;
  size_t workers_ = 0;
  std::set<uint64_t> returned_;
  std::map<uint32_t, Runner> runners_;
};

}  // namespace opdiff
