// Stands between the scheduler and the store, and sees that a failure is blamed on the right case.
// It holds the searches, and knows which operators have crashed. There is no system call here.
//
// A culprit has usually passed, and is stored, by the time that its victim fails. So suspects are
// `doubted` while a search lasts, which makes a resumed run do them again, and a culprit's row is
// `replaced` before its victim is settled.
#pragma once

#include <functional>
#include <set>

#include "pool/culprit_search.h"

namespace opdiff {

class CulpritFinder {
 public:
  using Settle = std::function<void(const Task&, Result)>;
  // The result matters only for `replaced`.
  using Revise = std::function<void(const Task&, Revision, Result)>;

  // A search, and what waits for its answer.
  struct Inquiry {
    CulpritSearch search;
    std::optional<Outcome> first;  // the failure to explain
    std::optional<Result> held;    // the subject's verdict in a fresh worker, unless it is settled
  };

  CulpritFinder(Settle settle, Revise revise);

  // Experiments get so many seconds of the workers, and a share of what the cases take.
  void allow(double seconds) { allowance_ = seconds; }

  bool has_crashed(const Order& order) const;
  size_t crashed_operators() const { return crashed_.size(); }
  // The task has run, and will run again before it is settled.
  void expect(const Task& task) { expected_.insert(key_of(task)); }
  // A case's verdict, which nothing speaks against.
  void close(const std::shared_ptr<const PastCase>& past, Result result);
  // A case that went wrong after `suspects`, and did not in a fresh worker.
  void open(const std::shared_ptr<const PastCase>& past, Outcome first, Result fresh,
            const PastCases& suspects);

  bool busy() const { return open_inquiries_ > 0; }
  bool has_experiment() const { return !ready_.empty(); }
  // A search whose next experiment can start, or null. It must come back through `report`.
  std::shared_ptr<Inquiry> next();
  // An experiment that was not `complete` shows nothing.
  void report(std::shared_ptr<Inquiry> inquiry, std::optional<SeenFailure> failure, bool complete,
              double seconds);

 private:
  using Key = std::pair<uint32_t, uint32_t>;
  static Key key_of(const Task& task) { return {task.case_index, task.check_index}; }

  struct Operator {
    std::set<std::string> damaging_checks;  // under which it has damaged memory
    PastCases unexamined;                   // its first lines without a finding
    size_t examined = 0;
  };

  Operator& operator_of(const Order& order);
  bool damages(const Order& order) const;
  void settle(const PastCase& past, Result result);
  void note_fault(const Order& order, const Outcome& outcome, bool damage);
  void examine(const std::shared_ptr<const PastCase>& past, std::optional<Result> held);
  void start(Inquiry inquiry);
  void revise_all(const Inquiry& inquiry, Revision revision);
  void conclude(Inquiry& inquiry);
  void convict(const PastCase& past, const Outcome& outcome);

  Settle settle_;
  Revise revise_;
  std::map<std::string, Operator, std::less<>> operators_;
  std::set<std::string, std::less<>> crashed_;
  std::deque<std::shared_ptr<Inquiry>> ready_;
  size_t open_inquiries_ = 0;
  std::set<Key> expected_;
  std::map<Key, Outcome> convictions_;  // of tasks that are still expected
  std::set<Key> findings_;
  double allowance_;  // seconds left for experiments
};

// The verdict of a case that failed at first, and then ended as `second` in a fresh worker.
Outcome flaky_outcome(const Outcome& first, const Outcome& second);

}  // namespace opdiff
