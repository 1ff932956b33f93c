#include "analysis/findings.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/rerunner.h"
#include "analysis/shrinker.h"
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

Row shrink(Row row, const Rerun& target, Rerunner& rerunner, double budget_seconds) {
  row.outcome = target.outcome;
  say(row, fmt::format("{}: {}", verdict_phrase(row.outcome), headline(row.outcome)));
  const double deadline = now() + budget_seconds;
  // A case that hangs is run twice, and must not pass for a hang because its time was cut.
  const double least_share = row.outcome.verdict == Verdict::timeout ? target.timeout : 0;
  Shrinker shrinker(row);
  while (const std::string* line = shrinker.candidate()) {
    const double share = (deadline - now()) / 2;
    if (share <= least_share) break;
    const double timeout = std::min(target.timeout, share);
    if (shrinker.take(rerunner.run(*line, row.check, timeout, shrinker.family()))) {
      say(row, shorten(shrinker.smallest().text, 200));
    }
  }
  say(row, fmt::format("tried {}{}", counted(int64_t(shrinker.tried()), "smaller case"),
                       shrinker.candidate() == nullptr ? "" : "; the time ran out, see --budget"));
  return shrinker.smallest();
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
