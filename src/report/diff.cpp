#include "report/diff.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "report/details.h"
#include "report/row_index.h"
#include "report/summary.h"
#include "report/ulp_rows.h"
#include "run/stored_sources.h"
#include "store/provenance.h"

namespace opdiff {
namespace {

// By Change.
constexpr std::array<std::string_view, kChangeNames.size()> kHeadings = {
    "newly failing",       "no longer checked",    "grown error", "slower",
    "failing differently", "newly failing, known", "fixed",       "newly checked"};

// Another order of summation can double a rounding error, so growth starts beyond that.
constexpr double kErrorGrowth = 4;
constexpr double kLeastSlowdown = 1.1;
constexpr double kSpreadsOfNoise = 2;

struct RowChange {
  Change change;
  std::string note;
};

bool is_judged(const Outcome& outcome) {
  return outcome.verdict == Verdict::pass || is_finding(outcome);
}

std::optional<RowChange> grown_error(const Digest& before, const Outcome& after) {
  if (auto note = grown_ulps(before, after)) return {{Change::grown, std::move(*note)}};
  for (const TensorErrors& tensor : after.tensors) {
    const Measure* old = before.find(measure_key(tensor));
    if (old == nullptr) continue;
    const auto dtype = dtype_named(tensor.dtype);
    const double rounding = dtype ? info(*dtype).epsilon : 0;
    // Either error alone jumps about: one with the largest element, one with the smallest.
    if (tensor.absolute > kErrorGrowth * old->value &&
        tensor.relative > kErrorGrowth * std::max(old->second, rounding)) {
      return {
          {Change::grown,
           fmt::format("{}: absolute error {:.3g}, was {:.3g}; relative {:.3g}, was {:.3g}",
                       tensor.name, tensor.absolute, old->value, tensor.relative, old->second)}};
    }
    if (old->bad > 0 && double(tensor.bad) > kErrorGrowth * double(old->bad)) {
      return {
          {Change::grown, fmt::format("{}: {}, was {}", tensor.name,
                                      counted(tensor.bad, "bad element"), with_commas(old->bad))}};
    }
  }
  return std::nullopt;
}

std::optional<RowChange> slowdown(const Digest& before, const Row& after) {
  for (const StageTimes& times : times_of(after).stages) {
    const Measure* old = before.find(measure_key(times.stage));
    const Timing& now = times.subject;
    if (old == nullptr || now.median <= kLeastSlowdown * old->value ||
        now.median - old->value <= kSpreadsOfNoise * (now.spread + old->second)) {
      continue;
    }
    return {{Change::slower,
             fmt::format("{} takes {:.2f} times as long: {:.4g} us (spread {:.2g}), was {:.4g} us "
                         "(spread {:.2g})",
                         name_of(times.stage), now.median / old->value, now.median * 1e6,
                         now.spread * 1e6, old->value * 1e6, old->second * 1e6)}};
  }
  return std::nullopt;
}

std::optional<RowChange> between_findings(const Digest& before, const Outcome& now) {
  const Outcome& old = before.outcome;
  if (const auto failures = std::ssize(failures_of(now));
      old.verdict != Verdict::flaky && failures > before.failures) {
    return {{Change::failing, fmt::format("fails in {} ways, was {}", failures, before.failures)}};
  }
  if (old.verdict == now.verdict && old.kind == now.kind && old.stage == now.stage &&
      severity(old) == severity(now)) {
    return grown_error(before, now);
  }
  // What was flaky has only happened twice now.
  const bool worse = old.verdict != Verdict::flaky && severity(now) < severity(old);
  return {{worse ? Change::failing : Change::different}};
}

std::optional<RowChange> between_passes(const Digest& before, const Row& after) {
  const Outcome& old = before.outcome;
  const Outcome& now = after.outcome;
  if (now.outputs_compared < old.outputs_compared ||
      now.gradients_compared < old.gradients_compared) {
    return {{Change::unchecked, fmt::format("compared {} and {}, was {} and {}",
                                            counted(now.outputs_compared, "output"),
                                            counted(now.gradients_compared, "gradient"),
                                            old.outputs_compared, old.gradients_compared)}};
  }
  if (auto grown = grown_error(before, now)) return grown;
  return slowdown(before, after);
}

std::optional<RowChange> compare(const std::optional<Digest>& before, const Row& after) {
  const Outcome& now = after.outcome;
  if (!before || !is_judged(before->outcome)) {
    if (!is_judged(now)) return std::nullopt;
    return {{is_finding(now) ? Change::failing : Change::checked}};
  }
  if (!is_judged(now)) return {{Change::unchecked}};
  if (is_finding(before->outcome)) {
    return is_finding(now) ? between_findings(*before, now) : RowChange{Change::fixed};
  }
  return is_finding(now) ? RowChange{Change::failing} : between_passes(*before, after);
}

std::vector<std::string> set_up_changes(const Store& before, const Store& after) {
  std::map<std::string, std::array<std::string, 2>> values;
  for (const auto& [name, value] : provenance_of(before)) values[name][0] = value;
  for (const auto& [name, value] : provenance_of(after)) values[name][1] = value;
  const auto shown = [](const std::string& value) { return value.empty() ? "not set" : value; };
  std::vector<std::string> changes;
  for (const auto& [name, pair] : values) {
    if (pair[0] == pair[1]) continue;
    changes.push_back(fmt::format("{} was {}, is {}", name, shown(pair[0]), shown(pair[1])));
  }
  std::vector<Difference> code = differences(stored_provenance(before), stored_provenance(after));
  std::erase_if(code, [](const Difference& one) { return !one.first.empty(); });
  if (!code.empty()) changes.push_back(changes_text(code));
  return changes;
}

}  // namespace

Diff::Diff(const Store& before, const Store& after, Known known)
    : set_up_changes_(set_up_changes(before, after)) {
  for (const Store* store : {&before, &after}) {
    const std::string folder = store->folder();
    const std::vector<std::string> gaps = gaps_of(*store);
    for (const std::string& gap : gaps) gaps_.push_back(fmt::format("in {}, {}", folder, gap));
    for (const std::string& warning : warnings_of(*store, gaps)) {
      warnings_.push_back(fmt::format("{}: {}", folder, warning));
    }
  }
  RowIndex old_rows;
  before.for_each_row([&](const Row& row) { old_rows.add(row); });
  old_rows.finish();

  std::vector<Grouper> groupers(kChangeNames.size());
  RowIndex new_rows;
  after.for_each_row([&](const Row& row) {
    new_rows.add({.id = row.id});
    const std::optional<Digest> old = old_rows.find(row.id);
    shared_ += old.has_value();
    std::optional<RowChange> difference = compare(old, row);
    if (!difference) return;
    const bool had_passed = old && old->outcome.verdict == Verdict::pass;
    if (difference->change == Change::failing && !had_passed && !known.match(row).empty()) {
      difference->change = Change::known;
    }
    groupers[size_t(difference->change)].add(row, old ? verdict_phrase(old->outcome) : "not run",
                                             difference->note);
  });

  if (shared_ < old_rows.size()) {
    new_rows.finish();
    before.for_each_row([&](const Row& row) {
      if (!is_judged(row.outcome) || new_rows.find(row.id)) return;
      Row absent = row;
      absent.outcome = {.verdict = Verdict::skipped, .message = "the new run lacks this case"};
      groupers[size_t(Change::unchecked)].add(absent, verdict_phrase(row.outcome));
    });
  }
  for (size_t i = 0; i < groups_.size(); ++i) groups_[i] = groupers[i].ranked();
  contrast_with_passes(after, groups_[size_t(Change::failing)]);
}

int64_t Diff::count(Change change) const {
  int64_t total = 0;
  for (const Group& group : groups(change)) total += group.count;
  return total;
}

void Diff::print(Terminal& terminal, size_t most_groups) const {
  for (const std::string& change : set_up_changes_) terminal.print(change);
  terminal.print_line(fmt::format("{} in both runs", counted(shared_, "verdict")));
  for (size_t i = 0; i < groups_.size(); ++i) {
    const std::vector<Group>& groups = groups_[i];
    if (groups.empty()) continue;
    terminal.heading(fmt::format("== {} ==", kHeadings[i]));
    for (size_t g = 0; g < std::min(groups.size(), most_groups); ++g) {
      print_group(terminal, groups[g], "before");
    }
    if (groups.size() > most_groups) {
      terminal.print_line(fmt::format("and {}; --all lists them",
                                      counted(int64_t(groups.size() - most_groups), "more group")));
    }
  }
  terminal.print_line();
  for (size_t i = 0; i < groups_.size(); ++i) {
    terminal.print(
        fmt::format("  {:<22}{:>10}", kHeadings[i], with_commas(count(static_cast<Change>(i)))),
        groups_[i].empty() ? Style::dim : Style::plain);
  }
  for (const std::string& warning : warnings_) terminal.heading(warning, Style::yellow);
}

}  // namespace opdiff
