#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "report/ulp_rows.h"
#include "verdict/failures.h"

namespace opdiff {
namespace {

// One framework's columns, for one pass.
using UlpCells = std::array<std::string, 5>;
constexpr size_t kUlpLabels = 3;  // the columns before them

struct UlpMark {
  char letter;
  std::array<const char*, 2> kinds;
  const char* meaning;
};
constexpr std::array kUlpMarks = {
    UlpMark{'N', {"wrong_nan", "missed_nan"}, "wrong NaNs"},
    UlpMark{'I', {"wrong_infinity", "missed_infinity"}, "wrong infinities"},
    UlpMark{'O', {"early_overflow", ""}, "early overflow"},
    UlpMark{'F', {"flushed", ""}, "flushed subnormals"}};

struct UlpEntry {
  std::string api;
  SweepLabel label;
  Style style;
  std::array<UlpCells, 2> passes;
};

UlpCells cells_of(const Json& ulp, const Json& found, const SweepLabel& label) {
  UlpCells cells = {"none"};
  for (const UlpMark& mark : kUlpMarks) {
    const auto occurs = [&](const char* kind) { return found.at("apart").contains(kind); };
    if (std::ranges::any_of(mark.kinds, occurs)) cells[4] += mark.letter;
  }
  const auto figure = [&](const char* key) {
    return found.at(key).is_number() ? found[key].get<double>() : INFINITY;
  };
  if (found.at("max").is_null()) return cells;
  if (found.at("in_tail") == true) cells[4] += 'T';
  cells[0] = fmt::format("{}{:.4g}", ulp.at("exhaustive") == true ? "" : ">=", figure("max"));
  cells[1] = fmt::format("{:.3g}", figure("mean"));
  // 100% is all of them.
  cells[2] = fmt::format("{:g}%", std::floor(1e4 * figure("correctly_rounded")) / 100);
  cells[3] = operands_text(found.at("at"), label.operands);
  return cells;
}

UlpEntry entry_of(const Row& row) {
  const Outcome& outcome = row.outcome;
  const bool passed = outcome.verdict == Verdict::pass;
  UlpEntry entry{row.api, SweepLabel(row), passed ? Style::plain : style_of(outcome.verdict)};
  const Json ulp = ulp_details(outcome);
  for (size_t pass = 0; pass < 2 && !ulp.is_null(); ++pass) {
    const Json& found = ulp.at(pass == 0 ? "forward" : "backward");
    if (!found.is_null()) entry.passes[pass] = cells_of(ulp, found, entry.label);
  }
  if (passed) return entry;
  for (const Outcome& one : failures_of(outcome)) {
    UlpCells& blamed = entry.passes[one.stage == Stage::backward && !ulp.is_null() ? 1 : 0];
    if (blamed[0].empty()) {
      blamed[0] = name_of(one.verdict);
    } else if (!blamed[4].ends_with('!')) {
      blamed[4] += is_finding(one) ? '!' : '?';
    }
  }
  return entry;
}

std::string last_name(const std::string& api) { return api.substr(api.rfind('.') + 1); }

// One line, or two with backward: an entry of each framework, or null.
using UlpLine = std::map<std::string, const UlpEntry*>;

// Namesakes meet, as log_sigmoid and logsigmoid do. A framework's second one gets a further line.
std::vector<UlpLine> side_by_side(const std::vector<UlpEntry>& entries) {
  std::map<std::tuple<std::string, std::string, std::vector<DType>>, std::vector<UlpLine>> by_name;
  for (const UlpEntry& entry : entries) {
    std::string name = last_name(entry.api);
    std::erase(name, '_');
    std::vector<UlpLine>& lines = by_name[{name, entry.label.attributes, entry.label.operands}];
    const std::string framework = entry.api.substr(0, entry.api.find('.'));
    auto line = std::ranges::find_if(lines, [&](auto& one) { return !one.contains(framework); });
    if (line == lines.end()) line = lines.emplace(line);
    (*line)[framework] = &entry;
  }
  std::vector<UlpLine> all;
  for (const auto& [key, lines] : by_name) all.insert(all.end(), lines.begin(), lines.end());
  return all;
}

// Each framework's name for it, less the framework's own.
std::string name_of_line(const UlpLine& line) {
  std::vector<std::string> names;
  for (const auto& [framework, entry] : line) {
    std::string name = entry->api.substr(entry->api.find('.') + 1);
    constexpr std::string_view kFunctional = "nn.functional";
    if (name.starts_with(kFunctional)) name.replace(0, kFunctional.size(), "F");
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return fmt::format("{}{}", fmt::join(names, ", "), line.begin()->second->label.attributes);
}

struct UlpText {
  std::string text;
  Style style = Style::plain;
};

void print_aligned(const std::vector<std::vector<UlpText>>& lines, Terminal& terminal) {
  std::vector<size_t> widths(lines[0].size());
  for (const auto& line : lines) {
    for (size_t i = 0; i < line.size(); ++i) {
      widths[i] = std::max(widths[i], count_characters(line[i].text));
    }
  }
  for (const auto& line : lines) {
    std::string text;
    size_t owed = 0;
    for (size_t i = 0; i < line.size(); ++i) {
      if (!line[i].text.empty()) {
        text +=
            std::string(std::exchange(owed, 0), ' ') + terminal.styled(line[i].text, line[i].style);
      }
      if (widths[i] > 0) owed += widths[i] + 2 - count_characters(line[i].text);
    }
    terminal.print_line(text);
  }
}

}  // namespace

void print_ulp_table(const Store& store, Terminal& terminal) {
  std::vector<UlpEntry> entries;
  store.for_each_row([&](const Row& row) { entries.push_back(entry_of(row)); },
                     "check_name = 'ulp' AND NOT excluded");
  if (entries.empty()) return;
  std::ranges::sort(entries, {}, [](auto& one) { return std::pair(one.api.size(), one.api); });
  const std::vector<UlpLine> lines = side_by_side(entries);
  std::set<std::string> frameworks;
  for (const UlpLine& line : lines) {
    for (const auto& [framework, entry] : line) frameworks.insert(framework);
  }

  std::vector<std::vector<UlpText>> table(2, std::vector<UlpText>(kUlpLabels));
  for (const std::string& framework : frameworks) {
    table[0].insert(table[0].end(), {{framework, Style::bold}, {}, {}, {}, {}});
    for (const char* name : {"max ulps", "mean", "rounded", "worst at", ""}) {
      table[1].push_back({name, Style::dim});
    }
  }
  for (const UlpLine& line : lines) {
    for (size_t pass = 0; pass < 2; ++pass) {
      std::vector<UlpText> texts = {{}, {}, {"backward"}};
      if (pass == 0)
        texts = {{name_of_line(line)}, {line.begin()->second->label.dtype}, {"forward"}};
      bool any = false;
      for (const std::string& framework : frameworks) {
        const UlpEntry* entry = line.contains(framework) ? line.at(framework) : nullptr;
        for (const std::string& cell : entry != nullptr ? entry->passes[pass] : UlpCells()) {
          texts.push_back({cell, entry != nullptr ? entry->style : Style::plain});
          any |= !cell.empty();
        }
      }
      if (any) table.push_back(std::move(texts));
    }
  }
  terminal.print_line();
  print_aligned(table, terminal);
  std::string legend =
      "\n>= the most that a search found; ! a finding; ? not judged; T worst in a "
      "scalar tail\nCounted apart:";
  for (const UlpMark& mark : kUlpMarks) {
    legend +=
        fmt::format(" {} {}{}", mark.letter, mark.meaning, &mark == &kUlpMarks.back() ? "" : ";");
  }
  terminal.print(legend, Style::dim);
}

}  // namespace opdiff
