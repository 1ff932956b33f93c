#include "e2e/selection.h"

#include <fmt/format.h>

#include <charconv>
#include <random>

#include "base/error.h"
#include "base/text.h"

namespace opdiff {
namespace {

bool within(const Ranges& ranges, int64_t value) {
  return ranges.empty() || std::any_of(ranges.begin(), ranges.end(), [&](const auto& range) {
           return range.first <= value && value <= range.second;
         });
}

// The cell may be a bare list of names or a tuple of quoted ones.
bool allows_chip(std::string series, const std::string& chip) {
  std::erase_if(series, [](char c) { return contains("()[]'\" ", {&c, 1}); });
  bool listed = false;
  bool any_listed = false;
  for (const std::string& name : split(lower_case(series), ',')) {
    if (name == "-" + chip) return false;
    if (name.empty() || name == "none" || name[0] == '-') continue;
    any_listed = true;
    listed |= name == chip;
  }
  return listed || !any_listed;
}

bool is_wanted(const TableEntry& entry, int64_t index, const Selection& selection) {
  const std::string& api = entry.texts["api_name"].text;
  const auto passed = [&](const std::string& column) { return entry.texts[column].text == "PASS"; };
  return entry.enabled && within(selection.indexes, index) &&
         within(selection.priorities, entry.priority) &&
         (selection.names.empty() || has(selection.names, entry.name)) &&
         (selection.operators.empty() || has(selection.operators, api)) &&
         !has(selection.other_operators, api) &&
         (selection.rerun.empty() ||
          !std::all_of(selection.rerun.begin(), selection.rerun.end(), passed)) &&
         (selection.chip.empty() ||
          allows_chip(entry.texts["soc_series"].text, lower_case(selection.chip)));
}

}  // namespace

Ranges parse_ranges(std::string_view text) {
  const auto refuse = [&] {
    return UserError(fmt::format("expected numbers and ranges such as 1,3-5,7-, not \"{}\"", text));
  };
  const auto number = [&](std::string_view digits, int64_t otherwise) {
    digits = trim(digits);
    if (digits.empty()) return otherwise;
    int64_t value = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
    if (error != std::errc() || end != digits.end()) throw refuse();
    return value;
  };
  Ranges ranges;
  for (const std::string& item : split(text, ',')) {
    const size_t dash = item.find('-');
    if (trim(item).empty()) throw refuse();
    ranges.emplace_back(number(item.substr(0, dash), 0), number(item.substr(dash + 1), INT64_MAX));
    if (ranges.back().first > ranges.back().second) throw refuse();
  }
  return ranges;
}

std::vector<TableEntry> select_rows(const Table& table, const Selection& selection) {
  for (const std::string& column : selection.rerun) {
    if (!has(table.columns, column))
      throw UserError("--rerun needs a result file with the column " + column);
  }
  for (const std::string& name : selection.names) {
    if (std::none_of(table.entries.begin(), table.entries.end(),
                     [&](const TableEntry& e) { return e.name == name; })) {
      throw UserError("the table has no case named " + name);
    }
  }
  std::vector<TableEntry> rows;
  for (int64_t index = 0; index < std::ssize(table.entries); ++index) {
    if (is_wanted(table.entries[index], index, selection)) rows.push_back(table.entries[index]);
  }
  if (selection.count == 0) return rows;
  std::vector<TableEntry> some;
  std::sample(rows.begin(), rows.end(), std::back_inserter(some), selection.count,
              std::mt19937_64(selection.seed != 0 ? selection.seed : std::random_device()()));
  return some;
}

}  // namespace opdiff
