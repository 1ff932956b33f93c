#include "analysis/findings.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "analysis/rerunner.h"
#include "analysis/row_edits.h"
#include "analysis/smaller_cases.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "report/show.h"
#include "report/symptom.h"

namespace opdiff {
namespace {

void say(const Row& row, std::string_view text) {
  fmt::print(stderr, "{}: {}\n", id_text(row), printable(text));
}

// Lines run one at a time, smallest first: only the first failure is of use, and each failure
// costs a fresh worker.
Row shrink(Row row, const Rerun& target, Rerunner& rerunner, double budget_seconds) {
  row.outcome = target.outcome;
  say(row, fmt::format("{}: {}", verdict_phrase(row.outcome), headline(row.outcome)));
  const double deadline = now() + budget_seconds;
  // A case that hangs is run twice, and must not pass for a hang because its time was cut.
  const double least_share = row.outcome.verdict == Verdict::timeout ? target.timeout : 0;
  const std::string family(family_of_fill(fill_to_repeat(row.outcome)));
  std::set<std::string> tried;
  std::vector<Candidate> candidates = smaller_cases(parse_for_editing(row.text));
  size_t next = 0;
  while (next < candidates.size()) {
    const std::string line = candidates[next].line;
    const double share = (deadline - now()) / 2;
    if (share <= least_share && !tried.contains(line)) break;
    ++next;
    if (!tried.insert(line).second) continue;
    // A smaller tensor meets the same value in another fill of the family.
    const Outcome found = rerunner.run(line, row.check, std::min(target.timeout, share), family);
    std::optional<Outcome> outcome = failure_like(target.outcome, found);
    if (!outcome) continue;
    row.text = line;
    row.outcome = std::move(*outcome);
    say(row, shorten(line, 200));
    candidates = smaller_cases(parse_for_editing(line));
    next = 0;
  }
  say(row, fmt::format("tried {}{}", counted(std::ssize(tried), "smaller case"),
                       next == candidates.size() ? "" : "; the time ran out, see --budget"));
  return row;
}

}  // namespace

std::vector<Row> choose_findings(const Store& store, const std::vector<std::string>& ids) {
  std::vector<Row> rows;
  for (const std::string& id : ids) {
    const Row& row = rows.emplace_back(find_failure(store, id));
    if (!is_finding(row.outcome)) {
      throw UserError(fmt::format("{} is not a finding: its verdict is {}", id_text(row.id),
                                  verdict_phrase(row.outcome)));
    }
  }
  if (!ids.empty()) return rows;
  store.for_each_row([&](const Row& row) {
    if (is_finding(row.outcome)) std::ranges::move(failures_of(row), std::back_inserter(rows));
  });
  if (rows.empty()) throw UserError(store.folder().string() + " holds no finding");
  return rows;
}

Settings stored_settings(const Store& store) {
  return settings_from_json(store.meta("settings").value_or("{}"));
}

std::vector<Row> shrink_findings(std::span<const Row> rows, const Settings& settings,
                                 const ShrinkLimits& limits) {
  Rerunner rerunner(rows, settings);
  std::vector<Row> smallest;
  for (const Row& row : rows) {
    // A sweep's finding is one input already, and its line's shapes mean nothing.
    if (row.check == "ulp") {
      smallest.push_back(row);
      continue;
    }
    const Rerun again = rerunner.repeat(row, limits.timeout_seconds);
    if (again.complaint.empty()) {
      smallest.push_back(shrink(row, again, rerunner, limits.budget_seconds));
    } else {
      say(row, again.complaint);
    }
  }
  return smallest;
}

}  // namespace opdiff
