#include "run/sweep_parts.h"

#include <fmt/format.h>

#include <algorithm>
#include <list>

#include "base/clock.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/text.h"
#include "case/parser.h"
#include "case/printer.h"
#include "sweep/measurement.h"
#include "sweep/request.h"
#include "sweep/space.h"

namespace opdiff {
namespace {

// The pool takes its tasks all at once, and a verdict needs its parts. So they go in rounds, which
// are long enough that workers seldom wait for the end of one.
constexpr size_t kPartsPerWorker = 8;
constexpr size_t kPartsOnCluster = 1024;
constexpr double kSaveSeconds = 1;
// What a sweep of one part takes, with its tail or its search, in parts of a long one.
constexpr double kWholeSweepWeight = 6;

struct SplitSweep {
  Task task;
  Order order;
  std::string key;  // in the store's `meta`
  int64_t parts = 1;
  int64_t added = 0;  // so many parts, from the first on, are in `sum`
  Measurement sum;
  std::map<int64_t, Measurement> ahead;
  double seconds = 0;
  Spent spent;
  double saved = 0;
  std::optional<std::pair<int64_t, Result>> failure;  // the first part that gave no measurement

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
      SplitSweep& sweep = waiting_.emplace_back(SplitSweep{task, work.order(task)});
      const Case call = parse_case(sweep.order.text);
      sweep.key = "sweep " + id_text(row_id(hash_bytes(print_case(call)), sweep.order.check));
      sweep.parts = InputSpace(call, options.settings.all_pairs).parts();
      if (options.fresh) store.erase_meta(sweep.key);
      load(sweep);
      weight_ += double(sweep.parts - sweep.added) * sweep.part_weight();
    }
    // The quick ones first.
    waiting_.sort([](const SplitSweep& a, const SplitSweep& b) { return a.parts < b.parts; });
  }

  double run(WorkerPool& pool, size_t least_parts) {
    double offered = 0;
    observer_.advanced(0);
    while (!waiting_.empty() || !measured_.empty()) {
      judged_ = std::exchange(measured_, {});
      pieces_.clear();
      for (SplitSweep& sweep : judged_) pieces_.push_back({&sweep, std::nullopt});
      while (!waiting_.empty() && pieces_.size() < judged_.size() + least_parts) {
        measured_.splice(measured_.end(), waiting_, waiting_.begin());
        SplitSweep& sweep = measured_.back();
        for (int64_t i = sweep.added; i < sweep.parts; ++i) pieces_.push_back({&sweep, i});
      }
      if (!pieces_.empty()) offered += pool.run(round());
      std::erase_if(measured_, [&](SplitSweep& sweep) {
        if (sweep.failure) settle(sweep, std::move(sweep.failure->second));
        return sweep.failure.has_value();
      });
    }
    return offered;
  }

 private:
  struct Piece {
    SplitSweep* sweep;
    std::optional<int64_t> part;  // none for the verdict
  };

  Work round() {
    std::vector<Task> tasks;
    for (uint32_t i = 0; i < pieces_.size(); ++i) tasks.push_back({i, 0});
    return {std::move(tasks),
            [this](const Task& task) { return order_for(pieces_[task.case_index]); },
            [](const Task&) { return 0; },
            [this](const Task& task, Result result) {
              take(pieces_[task.case_index], std::move(result));
            },
            work_.tick,
            [this](const Task& task, Revision revision, Result result) {
              const auto& [sweep, part] = pieces_[task.case_index];
              if (part && revision == Revision::replaced) return fail(*sweep, *part, result);
              work_.revise(sweep->task, revision, std::move(result));
            }};
  }

  static Order order_for(const Piece& piece) {
    const auto& [sweep, part] = piece;
    Order order = sweep->order;
    if (!part) {
      order.only_fill = verdict_request(sweep->sum);
    } else if (sweep->failure && sweep->failure->first < *part) {
      order.only_fill = kNoPart;
    } else {
      order.only_fill = part_request(*part, sweep->parts);
    }
    return order;
  }

  void take(const Piece& piece, Result result) {
    SplitSweep& sweep = *piece.sweep;
    result.spent = sweep.spent += result.spent;
    if (!piece.part) {
      result.seconds += sweep.seconds;
      return settle(sweep, std::move(result));
    }
    done_ += sweep.part_weight();
    observer_.advanced(done_ / weight_);
    if (result.outcome.verdict != Verdict::pass) return fail(sweep, *piece.part, result);
    sweep.seconds += result.seconds;
    const Measurement& part = sweep.ahead[*piece.part] =
        Measurement::from_text(result.outcome.details);
    if (*piece.part == 0 && sweep.parts > 1 && !part.screened) {
      observer_.note("No fast screen serves this, so it may take hours without a --range: " +
                     sweep.order.text);
    }
    while (const auto next = sweep.ahead.extract(sweep.added)) {
      sweep.sum.merge(next.mapped());
      ++sweep.added;
    }
    if (sweep.added == sweep.parts || now() - sweep.saved > kSaveSeconds) save(sweep);
  }

  static void fail(SplitSweep& sweep, int64_t part, const Result& result) {
    if (!sweep.failure || part < sweep.failure->first) sweep.failure = {part, result};
  }

  void settle(SplitSweep& sweep, Result result) {
    result.spent = sweep.spent;
    store_.erase_meta(sweep.key);
    work_.settle(sweep.task, std::move(result));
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
    sweep.added = stored.at("parts");
    sweep.seconds = stored.at("seconds");
    sweep.sum = Measurement::from_text(stored.at("sum").get<std::string>());
    if (sweep.parts == 1) return;
    observer_.note(fmt::format("Going on after {} of {}: {}", sweep.added,
                               counted(sweep.parts, "part"), sweep.order.text));
  }

  const Work& work_;
  Store& store_;
  RunObserver& observer_;
  uint64_t provenance_ = 0;
  std::list<SplitSweep> waiting_;
  std::list<SplitSweep> measured_;  // in this round
  std::list<SplitSweep> judged_;    // likewise
  std::vector<Piece> pieces_;
  double weight_ = 0;
  double done_ = 0;
};

}  // namespace

double run_in_parts(WorkerPool& pool, int workers, const Work& work, const RunOptions& options,
                    Store& store, RunObserver& observer) {
  return SplitRun(work, options, store, observer)
      .run(pool, workers > 0 ? kPartsPerWorker * workers : kPartsOnCluster);
}

}  // namespace opdiff
