#include "run/run.h"

#include <algorithm>

#include "base/clock.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "check/checks.h"
#include "cluster/cluster_crew.h"
#include "run/case_list.h"
#include "run/doubts.h"
#include "run/interrupt.h"
#include "run/local_crew.h"

namespace opdiff {
namespace {

constexpr double kCommitSeconds = 0.25;
// Shorter cases keep the order of their lines, in which similar calls follow each other.
constexpr double kLongSeconds = 0.005;

class Run {
 public:
  Run(RunOptions options, Store& store, RunObserver& observer)
      : options_(std::move(options)),
        store_(store),
        observer_(observer),
        cases_(store.folder(), options_.shard.value_or(Shard())) {
    if (!options_.dump.empty()) {
      options_.settings.local.dump_folder = std::filesystem::absolute(store.folder() / "dumps");
      options_.settings.local.dump_all = options_.dump == "all";
    }
  }

  Spent execute(const CaseSources& sources) {
    read_lines(sources, [&](const SourceLine& line) { cases_.add(line); });
    cases_.finish();
    if (cases_.lines() == 0) throw UserError("there are no cases in the input");
    catch_interrupts();

    RunPlan plan = plan_tasks();
    const std::unique_ptr<Crew> crew = hire(plan);
    record_provenance(store_, provenance_for(options_.settings));
    observer_.planned(plan);
    // Even with nothing left to run, the frameworks must be those that gave the stored verdicts.
    if (!frameworks_.empty()) record_provenance(store_, crew->start());
    record_progress(/*finished=*/false);
    observer_.started();
    for (const Task& task : unrun_) settle_unrun(task);
    if (!frameworks_.empty()) supervise(*crew);
    record_progress(/*finished=*/true);
    return spent_;
  }

 private:
  using Entry = CaseList::Entry;

  std::unique_ptr<Crew> hire(RunPlan& plan) {
    if (!options_.ray_address.empty() && !frameworks_.empty()) {
      return std::make_unique<ClusterCrew>(options_, frameworks_, promised_by(store_), observer_);
    }
    auto crew = std::make_unique<LocalCrew>(options_, frameworks_, tasks_.size());
    plan.workers = static_cast<int>(crew->workers());
    return crew;
  }

  void record_progress(bool finished) {
    if (!options_.shard) return;
    uint64_t whole = cases_.fingerprint();
    for (const std::string& check : options_.checks) whole += hash_bytes(check);
    record_shard(store_, {*options_.shard, id_text(whole), finished});
  }

  RunPlan plan_tasks() {
    const std::vector<StoredVerdict> stored = store_.verdicts();
    RunPlan plan{std::ssize(cases_.entries()), cases_.repeats()};
    for (uint32_t index = 0; index < cases_.entries().size(); ++index) {
      const Entry& entry = cases_.entries()[index];
      const bool excluded = is_excluded(entry);
      const bool runs = !excluded && entry.complaint_size == 0;
      if (runs) frameworks_.insert(framework_of(cases_.api(entry)));
      for (uint32_t check = 0; check < options_.checks.size(); ++check) {
        const uint64_t id = row_id(entry.identity, options_.checks[check]);
        const auto row = std::lower_bound(stored.begin(), stored.end(), id,
                                          [](const auto& a, uint64_t b) { return a.id < b; });
        const bool is_stored = row != stored.end() && row->id == id;
        if (is_stored && row->verdict == Verdict::crash) crashed_.insert(cases_.api(entry));
        if (is_stored && (excluded || (!row->excluded && !options_.rerun.contains(row->verdict) &&
                                       !doubts_.left_open(id)))) {
          ++plan.stored;
        } else {
          (runs ? tasks_ : unrun_).push_back({index, check, is_stored ? row->place : 0});
        }
      }
    }
    start_long_tasks_first();
    plan.to_do = std::ssize(tasks_) + std::ssize(unrun_);
    return plan;
  }

  // So that no worker is left alone with one at the end.
  void start_long_tasks_first() {
    std::vector<double> fixed;
    fixed.reserve(options_.checks.size());
    for (const std::string& check : options_.checks) {
      fixed.push_back(find_check(check)->fixed_seconds);
    }
    const auto seconds = [&](const Task& task) {
      return entry(task).seconds + fixed[task.check_index];
    };
    const auto quick = std::stable_partition(tasks_.begin(), tasks_.end(), [&](const Task& task) {
      return seconds(task) > kLongSeconds;
    });
    std::stable_sort(tasks_.begin(), quick,
                     [&](const Task& a, const Task& b) { return seconds(a) > seconds(b); });
  }

  bool is_excluded(const Entry& entry) const {
    if (options_.only.empty() && options_.skip.empty()) return false;
    const std::string text = cases_.text(entry);
    const auto any_matches = [&](const std::vector<std::string>& globs) {
      return std::any_of(globs.begin(), globs.end(), [&](const std::string& glob) {
        return matches_glob(glob, cases_.api(entry)) || glob == text || matches_glob(glob, text);
      });
    };
    return (!options_.only.empty() && !any_matches(options_.only)) || any_matches(options_.skip);
  }

  void supervise(Crew& crew) {
    const auto order = [&](const Task& task) {
      return Order{.text = cases_.text(entry(task)),
                   .check = options_.checks[task.check_index],
                   .crashed_before = crashed_.contains(cases_.api(entry(task)))};
    };
    const auto tick = [&, committed = now()]() mutable {
      doubts_.save();
      if (now() - committed >= kCommitSeconds) {
        store_.commit();
        committed = now();
      }
      observer_.tick();
    };
    const double offered =
        crew.run({std::move(tasks_), order, [&](const Task& task) { return entry(task).bytes; },
                  [&](const Task& task, Result result) { settle(task, std::move(result)); }, tick,
                  std::bind_front(&Run::revise, this)});
    doubts_.save();
    // A worker cannot count the time in which it does not exist.
    spent_[Activity::waiting] = 0;
    spent_[Activity::waiting] = std::max(0.0, offered - spent_.total());
  }

  void settle_unrun(const Task& task) {
    throw_if_interrupted();
    if (is_excluded(entry(task))) {
      settle(task, {0, {.verdict = Verdict::skipped, .message = "excluded by --only or --skip"}},
             /*excluded=*/true);
    } else {
      settle(task, {0,
                    {Verdict::invalid, std::nullopt, Stage::parse, std::nullopt,
                     cases_.complaint(entry(task))}});
    }
  }

  void revise(const Task& task, Revision revision, Result result) {
    const uint64_t id = row_id(entry(task).identity, options_.checks[task.check_index]);
    if (revision == Revision::doubted) doubts_.raise(id);
    if (revision == Revision::cleared) doubts_.clear(id);
    if (revision != Revision::replaced) return;
    const Task again{task.case_index, task.check_index, store_.place_of(id)};
    observer_.corrected(store_row(again, std::move(result), /*excluded=*/false));
  }

  void settle(const Task& task, Result result, bool excluded = false) {
    observer_.settled(store_row(task, std::move(result), excluded));
  }

  Row store_row(const Task& task, Result result, bool excluded) {
    const std::string& check = options_.checks[task.check_index];
    const std::string& api = cases_.api(entry(task));
    Row row{row_id(entry(task).identity, check),
            cases_.text(entry(task)),
            api,
            result.operator_name.empty() ? api : result.operator_name,
            check,
            options_.settings.device,
            std::move(result.outcome),
            result.seconds,
            excluded};
    spent_ += result.spent;
    store_.add(row, task.replaces);
    doubts_.settled(row.id);
    if (row.outcome.verdict == Verdict::crash) crashed_.insert(api);
    return row;
  }

  const Entry& entry(const Task& task) const { return cases_.entries()[task.case_index]; }

  RunOptions options_;
  Store& store_;
  RunObserver& observer_;
  CaseList cases_;
  std::vector<Task> tasks_;
  std::vector<Task> unrun_;  // bad lines and excluded cases
  std::set<std::string> frameworks_;
  Spent spent_;
  Doubts doubts_{store_};
  std::set<std::string> crashed_;  // APIs
};

}  // namespace

Spent run_cases(const CaseSources& sources, const RunOptions& options, Store& store,
                RunObserver& observer) {
  try {
    const Spent spent = Run(options, store, observer).execute(sources);
    store.commit();
    return spent;
  } catch (...) {
    // Settings that were refused are not worth keeping, but verdicts always are.
    if (store.has_rows()) store.commit();
    throw;
  }
}

}  // namespace opdiff
