#include "run/sweep_parts.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "base/clock.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/text.h"
#include "case/parser.h"
#include "case/printer.h"
#include "sweep/request.h"
#include "sweep/space.h"

namespace opdiff {
namespace {

constexpr double kSaveSeconds = 1;
// What a sweep of one part takes, with its tail or its search, in parts of a long one.
constexpr double kWholeSweepWeight = 6;

struct SplitSweep {
  Task task;
  Order order;
  std::string key;  // in the store's `meta`
  int64_t parts = 1;
  int64_t begun = 0;
  int64_t running = 0;
  int64_t added = 0;  // so many parts, from the first on, are in `sum`
  Measurement sum;
  std::map<int64_t, Measurement> ahead;
  std::map<int64_t, Result> failures;  // parts that gave no measurement
  double seconds = 0;
  Spent spent;
  double saved = 0;
  bool settled = false;

  double part_weight() const { return parts == 1 ? kWholeSweepWeight : 1; }
};

class SplitRun {
 public:
  SplitRun(const Work& work, const RunOptions& options, Store& store, RunObserver& observer)
      : work_(work), store_(store), observer_(observer) {
    for (const char* key : {"settings", "plugins", "environment"}) {
      provenance_ = hash_bytes(store.meta(key).value_or(""), provenance_);
    }
    for (const Task& task : work.tasks) {
      SplitSweep& sweep = sweeps_.emplace_back(SplitSweep{task, work.order(task)});
      const Case call = parse_case(sweep.order.text);
      sweep.key = "sweep " + id_text(row_id(hash_bytes(print_case(call)), sweep.order.check));
      sweep.parts = InputSpace(call, options.settings.all_pairs).parts();
      if (options.fresh) store.erase_meta(sweep.key);
      load(sweep);
      weight_ += double(sweep.parts - sweep.added) * sweep.part_weight();
    }
    std::ranges::stable_sort(sweeps_, {}, &SplitSweep::parts);
    for (SplitSweep& sweep : sweeps_) {
      if (sweep.added == sweep.parts) measured_.push_back(&sweep);
    }
  }

  double run(WorkerPool& pool) {
    observer_.advanced(0);
    return pool.run({.order = [this](const Task& task) { return order_for(task); },
                     .weigh = [](const Task&) { return 0; },
                     .settle = std::bind_front(&SplitRun::take, this),
                     .tick = work_.tick,
                     .revise = std::bind_front(&SplitRun::revise, this),
                     .steering = {.more = [this] { return next(); }}});
  }

 private:
  // Its `check_index` is the part, or one more than the last for the verdict.
  Task task_for(const SplitSweep& sweep, int64_t part) const {
    return {uint32_t(&sweep - sweeps_.data()), uint32_t(part)};
  }

  std::vector<Task> next() {
    if (!measured_.empty()) {
      const SplitSweep& sweep = *measured_.front();
      measured_.pop_front();
      return {task_for(sweep, sweep.parts)};
    }
    for (; current_ < sweeps_.size(); ++current_) {
      SplitSweep& sweep = sweeps_[current_];
      if (sweep.begun == sweep.parts || !sweep.failures.empty()) continue;
      ++sweep.running;
      return {task_for(sweep, sweep.begun++)};
    }
    return {};
  }

  Order order_for(const Task& task) const {
    const SplitSweep& sweep = sweeps_[task.case_index];
    Order order = sweep.order;
    order.only_fill = task.check_index == sweep.parts ? verdict_request(sweep.sum)
                                                      : part_request(task.check_index, sweep.parts);
    return order;
  }

  void take(const Task& task, Result result) {
    SplitSweep& sweep = sweeps_[task.case_index];
    sweep.spent += result.spent;
    if (task.check_index == sweep.parts) {
      result.seconds += sweep.seconds;
      return settle(sweep, std::move(result));
    }
    --sweep.running;
    done_ += sweep.part_weight();
    if (result.outcome.verdict == Verdict::pass) {
      add(sweep, task.check_index, result);
    } else {
      sweep.failures[task.check_index] = std::move(result);
    }
    if (sweep.running == 0 && !sweep.failures.empty()) {
      done_ += double(sweep.parts - sweep.begun) * sweep.part_weight();
      settle(sweep, sweep.failures.begin()->second);
    } else if (sweep.added == sweep.parts) {
      measured_.push_back(&sweep);
    }
    observer_.advanced(done_ / weight_);
  }

  void add(SplitSweep& sweep, int64_t part, const Result& result) {
    sweep.seconds += result.seconds;
    sweep.ahead[part] = Measurement::from_text(result.outcome.details);
    if (part == 0 && sweep.parts > 1 && !sweep.ahead[part].screened) {
      observer_.note("No fast screen serves this, so without a --range it may take hours: " +
                     sweep.order.text);
    }
    while (const auto next = sweep.ahead.extract(sweep.added)) {
      sweep.sum.merge(next.mapped());
      ++sweep.added;
    }
    if (sweep.parts > 1 && now() - sweep.saved > kSaveSeconds) save(sweep);
  }

  void settle(SplitSweep& sweep, Result result) {
    // A part may have turned out to damage its worker.
    if (!sweep.failures.empty()) result = sweep.failures.begin()->second;
    result.spent = sweep.spent;
    sweep.settled = true;
    sweep.sum = {};
    sweep.ahead.clear();
    store_.erase_meta(sweep.key);
    work_.settle(sweep.task, std::move(result));
  }

  void revise(const Task& task, Revision revision, Result result) {
    SplitSweep& sweep = sweeps_[task.case_index];
    if (sweep.settled || revision != Revision::replaced) {
      return work_.revise(sweep.task, revision, std::move(result));
    }
    sweep.failures[task.check_index] = result;
    if (sweep.running == 0 && sweep.added < sweep.parts) settle(sweep, std::move(result));
  }

  void save(SplitSweep& sweep) {
    sweep.saved = now();
    store_.set_meta(sweep.key, to_text({{"provenance", provenance_},
                                        {"parts", sweep.added},
                                        {"seconds", sweep.seconds},
                                        {"sum", sweep.sum.to_text()}}));
  }

  void load(SplitSweep& sweep) {
    const Json stored = parse_json(store_.meta(sweep.key).value_or(""));
    if (stored.value("provenance", ~provenance_) != provenance_) return;
    sweep.begun = sweep.added = stored.at("parts");
    sweep.seconds = stored.at("seconds");
    sweep.sum = Measurement::from_text(stored.at("sum").get<std::string>());
    observer_.note(fmt::format("Going on after {} of {}: {}", sweep.added,
                               counted(sweep.parts, "part"), sweep.order.text));
  }

  const Work& work_;
  Store& store_;
  RunObserver& observer_;
  uint64_t provenance_ = 0;
  std::vector<SplitSweep> sweeps_;  // the quick ones first
  size_t current_ = 0;
  std::deque<SplitSweep*> measured_;  // they wait for their verdicts
  double weight_ = 0;
  double done_ = 0;
};

}  // namespace

double run_in_parts(WorkerPool& pool, const Work& work, const RunOptions& options, Store& store,
                    RunObserver& observer) {
  return SplitRun(work, options, store, observer).run(pool);
}

}  // namespace opdiff
