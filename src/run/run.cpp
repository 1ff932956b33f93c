#include "run/run.h"

#include <algorithm>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "run/case_list.h"
#include "run/interrupt.h"
#include "run/machine.h"
#include "run/provenance.h"
#include "run/stations.h"

namespace opdiff {
namespace {

constexpr double kCommitSeconds = 0.25;
// The rest is for the system, and for the moment before the supervisor sees a case overgrow.
constexpr double kUsableMemory = 0.9;

class Run {
 public:
  Run(RunOptions options, Store& store, RunObserver& observer)
      : options_(std::move(options)), store_(store), observer_(observer), cases_(store.folder()) {
    if (!options_.dump.empty()) {
      options_.settings.local.dump_folder = std::filesystem::absolute(store.folder() / "dumps");
      options_.settings.local.dump_all = options_.dump == "all";
    }
  }

  void execute(const CaseSources& sources) {
    read_lines(sources, [&](const SourceLine& line) { cases_.add(line); });
    cases_.finish();
    if (cases_.entries().empty()) throw UserError("there are no cases in the input");
    catch_interrupts();

    RunPlan plan = plan_tasks();
    const Placement placement = choose_devices(options_, frameworks_);
    record_settings(store_, options_.settings);
    std::vector<Station> stations = plan_stations(options_, frameworks_, tasks_.size(), placement);
    for (const Station& station : stations) plan.workers += static_cast<int>(station.workers);
    observer_.planned(plan);

    // Even with nothing left to run, the frameworks must be those that gave the stored verdicts.
    std::optional<Supervisor> supervisor;
    if (!frameworks_.empty()) {
      supervisor.emplace(std::move(stations));
      record_environment(store_, supervisor->greeting());
    }
    observer_.started();
    for (const Task& task : unrun_) settle_unrun(task);
    if (supervisor) supervise(*supervisor);
  }

 private:
  using Entry = CaseList::Entry;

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
        if (is_stored && (excluded || (!row->excluded && !options_.rerun.contains(row->verdict)))) {
          ++plan.stored;
        } else {
          (runs ? tasks_ : unrun_).push_back({index, check, is_stored ? row->place : 0});
        }
      }
    }
    // Long cases start early, so that no worker is left alone with one at the end.
    const auto small = std::stable_partition(tasks_.begin(), tasks_.end(), [&](const Task& task) {
      return weight(task) > kFreeMemory / 8;
    });
    std::stable_sort(tasks_.begin(), small,
                     [&](const Task& a, const Task& b) { return weight(a) > weight(b); });
    plan.to_do = std::ssize(tasks_) + std::ssize(unrun_);
    return plan;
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

  void supervise(Supervisor& supervisor) {
    const double budget =
        options_.memory_bytes > 0
            ? options_.memory_bytes
            : std::max(kFreeMemory, kUsableMemory * available_memory() -
                                        kFreeMemory * double(supervisor.workers()));
    Scheduler scheduler(
        std::move(tasks_), supervisor.workers(), budget,
        [&](const Task& task) { return weight(task); },
        [&](const Task& task, Result result) { settle(task, std::move(result)); });
    const auto order = [&](const Task& task) {
      return Order{cases_.text(entry(task)), options_.checks[task.check_index]};
    };
    const auto tick = [&, committed = now()]() mutable {
      if (now() - committed >= kCommitSeconds) {
        store_.commit();
        committed = now();
      }
      observer_.tick();
    };
    supervisor.run(scheduler, {options_.timeout_seconds, budget, usable_cores()}, {order, tick});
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

  void settle(const Task& task, Result result, bool excluded = false) {
    const std::string& check = options_.checks[task.check_index];
    const std::string& api = cases_.api(entry(task));
    const Row row{row_id(entry(task).identity, check),
                  cases_.text(entry(task)),
                  api,
                  result.operator_name.empty() ? api : result.operator_name,
                  check,
                  options_.settings.device,
                  std::move(result.outcome),
                  result.seconds,
                  excluded};
    store_.add(row, task.replaces);
    observer_.settled(row);
  }

  const Entry& entry(const Task& task) const { return cases_.entries()[task.case_index]; }
  double weight(const Task& task) const { return entry(task).bytes; }

  RunOptions options_;
  Store& store_;
  RunObserver& observer_;
  CaseList cases_;
  std::vector<Task> tasks_;
  std::vector<Task> unrun_;  // bad lines and excluded cases
  std::set<std::string> frameworks_;
};

}  // namespace

void run_cases(const CaseSources& sources, const RunOptions& options, Store& store,
               RunObserver& observer) {
  try {
    Run(options, store, observer).execute(sources);
  } catch (...) {
    // Settings that were refused are not worth keeping, but verdicts always are.
    if (store.has_rows()) store.commit();
    throw;
  }
  store.commit();
}

}  // namespace opdiff
