#include "analysis/rerunner.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "case/parser.h"
#include "checks/checks.h"
#include "checks/e2e/options.h"
#include "exec/kernel_entry.h"
#include "os/interrupt.h"
#include "report/symptom.h"
#include "store/session_store.h"

namespace opdiff {
namespace {

constexpr double kLeastTimeout = 120;

RunOptions options_for(std::span<const Row> rows, const Settings& settings) {
  for (const std::string& plugin : settings.plugins) {
    if (kernel_in(plugin).empty() && !std::filesystem::is_regular_file(plugin)) {
      throw UserError("the run's plugin " + plugin + " is missing");
    }
  }
  RunOptions options{.settings = settings, .checks = {}, .workers = 1};
  for (const Row& row : rows) {
    if (const std::string test = test_command(row); !test.empty()) {
      throw UserError("only its test can run this kernel; it also shrinks the call: " + test);
    }
    if (!has(options.checks, row.check)) options.checks.push_back(row.check);
    // Other machines replay what is there, so a trial must not add to it or replace it.
    if (find_check(row.check)->writes_recordings) options.settings.place.clear();
  }
  // Nor must it touch the data files that a table's run wrote.
  E2eOptions e2e = e2e_options(settings.e2e);
  e2e.dump.clear();
  e2e.scratch.clear();
  e2e.dump_on_fail = e2e.prepare = false;
  if (!settings.e2e.empty()) options.settings.e2e = repr(to_literal(e2e));
  return options;
}

std::set<std::string> frameworks_of(std::span<const Row> rows) {
  std::set<std::string> frameworks;
  for (const Row& row : rows) frameworks.insert(framework_of(row.api));
  return frameworks;
}

FailureSymptom symptom_in_any_size(const Outcome& outcome) {
  FailureSymptom symptom = symptom_of({.outcome = outcome}, std::nullopt);
  // A smaller tensor meets the same value in another fill, so the fill's name does not count.
  if (!symptom.family.empty()) symptom.family = "any";
  // For a table's row it is the leg, the output and the standard that count, with its limits.
  if (const std::string broken = text_detail(outcome.details, "standard"); !broken.empty())
    symptom.message = text_detail(outcome.details, "leg") + broken;
  return symptom;
}

double timeout_for(const Row& row) {
  if (row.outcome.verdict == Verdict::timeout) return std::max(1.0, std::floor(row.seconds));
  return std::max(kLeastTimeout, std::ceil(20 * row.seconds));
}

}  // namespace

std::string fill_to_repeat(const Outcome& failure) {
  const std::string id = fill_of(failure);
  // Rows of earlier releases give only their fill's name, and not even that for a death.
  const bool ran = failure.verdict == Verdict::mismatch || failure.verdict == Verdict::error;
  return ran && text_detail(failure.details, "fill").empty() ? std::string(kNoFill) : id;
}

std::optional<Outcome> failure_like(const Outcome& wanted, const Outcome& outcome) {
  for (Outcome& one : failures_of(outcome)) {
    if (one.stage == wanted.stage && one.side == wanted.side &&
        symptom_in_any_size(one) == symptom_in_any_size(wanted)) {
      return std::move(one);
    }
  }
  return std::nullopt;
}

Rerunner::Rerunner(std::span<const Row> rows, const Settings& settings)
    : options_(options_for(rows, settings)), pool_(options_, frameworks_of(rows), 1) {
  catch_interrupts();
  pool_.start();
}

Outcome Rerunner::run(const std::string& line, const std::string& check, double timeout_seconds,
                      const std::string& only_fill) {
  Outcome outcome;
  options_.timeout_seconds = timeout_seconds;
  pool_.run(
      {{Task{0, 0}},
       [&](const Task&) { return Order{.text = line, .check = check, .only_fill = only_fill}; },
       [](const Task&) { return 0; },
       [&](const Task&, Result result) { outcome = std::move(result.outcome); },
       [] {}});
  return outcome;
}

Rerun Rerunner::repeat(const Row& row, double timeout_seconds) {
  if (const std::string victim = text_detail(row.outcome.details, "victim"); !victim.empty())
    return {"the fault shows only in a later case; run both in one worker: " + victim};
  try {
    parse_case(row.text);
  } catch (const ParseError&) {
    return {"the case is not a case line"};
  }
  const double timeout = timeout_seconds > 0 ? timeout_seconds : timeout_for(row);
  Outcome outcome = run(row.text, row.check, timeout, fill_to_repeat(row.outcome));
  // Alone, so that a dump ends with the passes that show it.
  if (const std::vector<Outcome> all = failures_of(outcome); all.size() > 1) {
    outcome = run(row.text, row.check, timeout,
                  fill_to_repeat(failure_like(row.outcome, outcome).value_or(all[0])));
  }
  if (outcome.verdict == Verdict::flaky) return {"the case does not fail in a fresh worker"};
  if (is_finding(outcome)) return {"", outcome, timeout};
  return {fmt::format("the case no longer fails; it is now {}{}{}", verdict_phrase(outcome),
                      outcome.message.empty() ? "" : ": ", headline(outcome))};
}

}  // namespace opdiff
