#include "run/run.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/clock.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "checks/checks.h"
#include "os/interrupt.h"
#include "pool/local_pool.h"
#include "recording/archive.h"
#include "run/case_list.h"
#include "run/duration.h"
#include "run/recording_runs.h"
#include "run/resume.h"
#include "run/start.h"
#include "run/stored_sources.h"
#include "run/sweep_parts.h"

namespace opdiff {
namespace {

class Run {
 public:
  Run(RunOptions options, Store& store, RunObserver& observer)
      : options_(std::move(options)),
        store_(store),
        observer_(observer),
        cases_(store.folder(), options_.shard.value_or(Shard())) {
    choose_dump_folder(options_, store);
  }

  Spent execute(const CaseSources& given) {
    std::vector<Source> sources = read(given);
    catch_interrupts();
    const std::unique_ptr<WorkerPool> pool = start();

    const Replaced replaced = replace_sources(store_, std::move(sources), options_.keep_slips);
    if (replaced.rows > 0) {
      observer_.note(fmt::format("Dropped {} of lines that are no longer there",
                                 counted(replaced.rows, "verdict")));
    }
    const RunPlan plan = plan_tasks();
    record_progress(/*finished=*/false, replaced.shards);
    mark_starting(store_, false);
    store_.commit();
    observer_.planned(plan);
    observer_.started();
    for (const Task& task : unrun_) settle_unrun(task);
    if (!tasks_.empty()) supervise(*pool);
    record_progress(/*finished=*/true, replaced.shards);
    close_sources(store_);
    return spent_;
  }

 private:
  using Entry = CaseList::Entry;

  std::vector<Source> read(const CaseSources& given) {
    std::vector<Source> sources;
    const auto add = [&](const std::string& name, const CaseSources& input) {
      Source source = source_at(name, store_.folder());
      source.shard = options_.shard ? options_.shard->text() : "";
      source.cases = cases_.read(input);
      source.unfinished.insert(options_.checks.begin(), options_.checks.end());
      join_source(sources, std::move(source));
    };
    for (const std::string& file : expand_paths(given.files)) add(file, {{file}});
    if (!given.lines.empty() || given.more_lines)
      add(std::string(kGivenLines), {{}, given.lines, given.more_lines});
    cases_.finish();
    if (cases_.lines() == 0) throw UserError("there are no cases in the input");
    return sources;
  }

  std::unique_ptr<WorkerPool> start() {
    std::set<std::string> frameworks;
    size_t most_tasks = 0;
    bool any_call = false;
    for (const Entry& entry : cases_.entries()) {
      any_call |= entry.complaint_size == 0;
      if (entry.complaint_size > 0 || is_excluded(entry)) continue;
      frameworks.insert(framework_of(cases_.api(entry)));
      most_tasks += options_.checks.size();
    }
    // Even with nothing left to run, the code must be that which gave the stored verdicts.
    StartedPool started = start_pool(options_, frameworks, any_call, most_tasks, store_, observer_);
    workers_ = started.workers;
    return std::move(started.pool);
  }

  void record_progress(bool finished, bool covers_shards) {
    uint64_t sum = cases_.fingerprint();
    for (const std::string& check : options_.checks) sum += hash_bytes(check);
    const std::string whole = id_text(sum);
    if (options_.shard) return record_shard(store_, {*options_.shard, whole, finished});
    // A whole run makes up for what its shards lacked.
    if (covers_shards || std::ranges::count(shards_in(store_), whole, &StoredShard::whole) > 0) {
      store_.erase_meta("shards");
    }
  }

  RunPlan plan_tasks() {
    const std::vector<StoredVerdict> stored = store_.verdicts();
    const RerunRules rerun_rules(options_, store_);
    RunPlan plan{std::ssize(cases_.entries()), cases_.repeats()};
    plan.others = std::ssize(stored);
    for (uint32_t index = 0; index < cases_.entries().size(); ++index) {
      const Entry& entry = cases_.entries()[index];
      const bool excluded = is_excluded(entry);
      const bool parses = entry.complaint_size == 0;
      for (uint32_t check = 0; check < options_.checks.size(); ++check) {
        const auto* row = find_verdict(stored, row_id(entry.identity, options_.checks[check]));
        plan.others -= row != nullptr ? 1 : 0;
        // Leaving a slip out is one way to correct it.
        if (row != nullptr && (excluded ? row->stage == Stage::parse
                                        : rerun_rules.must_rerun(*row, entry.identity))) {
          store_.remove(std::exchange(row, nullptr)->place);
        }
        if (row != nullptr && row->verdict == Verdict::crash) crashed_.insert(cases_.api(entry));
        if (row != nullptr &&
            (excluded || !(options_.rerun.contains(row->verdict) || doubts_.left_open(row->id)))) {
          // Its line may have moved.
          if (!parses && !excluded) store_.reword(row->place, cases_.complaint(entry));
          ++plan.stored;
        } else {
          (parses && !excluded ? tasks_ : unrun_).push_back({index, check, row ? row->place : 0});
        }
      }
    }
    rerun_rules.record_limits(store_);
    order_tasks();
    plan.to_do = std::ssize(tasks_) + std::ssize(unrun_);
    plan.workers = static_cast<int>(std::min<int64_t>(workers_, plan.to_do));
    plan.seconds_left = [this] { return time_left_.seconds(); };
    return plan;
  }

  double guess_for(const Task& task) const {
    return entry(task).seconds + fixed_seconds_[task.check_index];
  }

  // The long ones first, so that no worker is left alone with one at the end.
  void order_tasks() {
    for (const std::string& check : options_.checks) {
      fixed_seconds_.push_back(find_check(check)->fixed_seconds);
    }
    const auto quick = std::stable_partition(tasks_.begin(), tasks_.end(), [&](const Task& task) {
      return guess_for(task) > kLongSeconds;
    });
    std::stable_sort(tasks_.begin(), quick,
                     [&](const Task& a, const Task& b) { return guess_for(a) > guess_for(b); });
    time_left_ = TimeLeft(std::max(workers_, 1));
    for (const Task& task : tasks_) time_left_.expect(weight_of(task));
  }

  // No case outlasts the time limit.
  double weight_of(const Task& task) const {
    return std::min(guess_for(task), options_.timeout_seconds);
  }

  bool is_excluded(const Entry& entry) const {
    if (options_.only.empty() && options_.skip.empty()) return false;
    return opdiff::is_excluded(options_, cases_.api(entry), cases_.text(entry));
  }

  void supervise(WorkerPool& pool) {
    const auto order = [&](const Task& task) {
      return Order{.text = cases_.text(entry(task)),
                   .check = options_.checks[task.check_index],
                   .crashed_before = crashed_.contains(cases_.api(entry(task)))};
    };
    const auto tick = [&] {
      doubts_.save();
      store_.commit_if_due();
      observer_.tick();
    };
    const auto take = [&, last = now()](const Task& task, Result result) mutable {
      const double before = std::exchange(last, now());
      if (result.outcome.verdict == Verdict::skipped) {
        time_left_.forget(weight_of(task));
      } else {
        time_left_.settle(weight_of(task), last - before);
      }
      observer_.settled(store_row(task, std::move(result), /*excluded=*/false));
    };
    const auto weigh = [&](const Task& task) { return entry(task).bytes; };
    Work work{std::move(tasks_), order, weigh, take, tick, std::bind_front(&Run::revise, this)};
    const double offered = runs_check(options_, "ulp")
                               ? run_in_parts(pool, work, options_, store_, observer_)
                               : pool.run(std::move(work));
    doubts_.save();
    // A worker cannot count the time in which it does not exist.
    spent_[Activity::waiting] = 0;
    spent_[Activity::waiting] = std::max(0.0, offered - spent_.total());
  }

  void settle_unrun(const Task& task) {
    throw_if_interrupted();
    const bool excluded = is_excluded(entry(task));
    Outcome outcome{.verdict = Verdict::skipped, .message = "excluded by --only or --skip"};
    if (!excluded)
      outcome = {Verdict::invalid, {}, Stage::parse, {}, cases_.complaint(entry(task))};
    observer_.settled(store_row(task, {0, std::move(outcome)}, excluded));
  }

  void revise(const Task& task, Revision revision, Result result) {
    const uint64_t id = row_id(entry(task).identity, options_.checks[task.check_index]);
    if (revision == Revision::doubted) doubts_.raise(id);
    if (revision == Revision::cleared) doubts_.clear(id);
    if (revision != Revision::replaced) return;
    const Task again{task.case_index, task.check_index, store_.place_of(id)};
    observer_.corrected(store_row(again, std::move(result), /*excluded=*/false));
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
  int workers_ = 0;
  std::vector<double> fixed_seconds_;  // by check
  TimeLeft time_left_;
  Spent spent_;
  SuspectRows doubts_{store_};
  std::set<std::string> crashed_;  // APIs
};

}  // namespace

Provenance present_provenance(RunOptions options, const Store& store) {
  std::set<std::string> frameworks;
  add_frameworks_of(store, frameworks);
  LocalPool pool(options, frameworks, 1);
  Provenance provenance = provenance_for(options.settings);
  if (frameworks.empty()) return provenance;
  provenance.environment = pool.start().environment;
  if (runs_check(options, "replay")) add_recorded_build(options.settings, provenance);
  return provenance;
}

Spent run_cases(const CaseSources& sources, const RunOptions& options, Store& store,
                RunObserver& observer) {
  return committing(store, [&] { return Run(options, store, observer).execute(sources); });
}

}  // namespace opdiff
