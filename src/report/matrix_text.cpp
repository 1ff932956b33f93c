// The matrix in a terminal. matrix.h declares it.
#include <fmt/format.h>

#include <algorithm>

#include "base/escape.h"
#include "base/text.h"
#include "report/matrix.h"

namespace opdiff {
namespace {

constexpr size_t kLinesPerHeading = 40;
constexpr size_t kWidestName = 40;

constexpr auto kShortWords =
    std::to_array<std::pair<std::string_view, std::string_view>>({{"float8_", ""},
                                                                  {"bfloat", "bf"},
                                                                  {"float", "f"},
                                                                  {"complex", "c"},
                                                                  {"uint", "u"},
                                                                  {"int", "i"}});

std::string short_dtype(std::string_view name) {
  for (const auto& [word, letters] : kShortWords) {
    if (name.starts_with(word)) return std::string(letters).append(name.substr(word.size(), 4));
  }
  return name.empty() ? "none" : std::string(name);
}

// "layout" gives "la", and "forward_mode" "fm".
std::string short_check(std::string_view name) {
  const size_t gap = name.find('_');
  const bool two_words = gap != std::string_view::npos && gap + 1 < name.size();
  return printable(two_words ? std::string{name[0], name[gap + 1]}
                             : std::string(name.substr(0, 2)));
}

struct MatrixColumn {
  std::string name;
  std::string heading;
  bool is_check;
};

struct MatrixLine {
  std::string name;
  std::vector<std::optional<Standing>> cells;

  int64_t count(Standing standing) const { return std::ranges::count(cells, standing); }
};

std::vector<MatrixColumn> columns_of(const Matrix& matrix) {
  std::vector<MatrixColumn> columns;
  for (const std::string_view dtype : matrix.dtypes())
    columns.push_back({std::string(dtype), short_dtype(dtype), false});
  for (const std::string& check : matrix.checks())
    columns.push_back({check, short_check(check), true});
  return columns;
}

std::vector<MatrixLine> lines_of(const Matrix& matrix, const std::vector<MatrixColumn>& columns) {
  std::vector<MatrixLine> lines;
  for (const auto& [name, cells] : matrix.operators()) {
    MatrixLine& line = lines.emplace_back(MatrixLine{name});
    for (const MatrixColumn& column : columns) {
      std::optional<Standing>& first = line.cells.emplace_back();
      for (const auto& [key, cell] : cells) {
        if ((column.is_check ? key.second : key.first) != column.name) continue;
        first = std::min(first.value_or(Standing::untried), cell.standing());
      }
    }
  }
  return lines;
}

void print_lines(Terminal& terminal, const std::vector<MatrixColumn>& columns,
                 const std::vector<MatrixLine>& lines) {
  size_t width = 0;
  for (const MatrixLine& line : lines)
    width = std::max(width, std::min(line.name.size(), kWidestName));
  const auto gap = [&](size_t i) {
    return i > 0 && columns[i].is_check && !columns[i - 1].is_check ? " | " : " ";
  };
  std::string headings(width, ' ');
  for (size_t i = 0; i < columns.size(); ++i) headings += gap(i) + columns[i].heading;
  for (size_t number = 0; number < lines.size(); ++number) {
    if (number % kLinesPerHeading == 0) terminal.heading(headings, Style::dim);
    const auto& [name, cells] = lines[number];
    // The end of a name tells it from its neighbours.
    const std::string shown =
        name.size() <= width ? name : "..." + valid_utf8(name.substr(name.size() + 3 - width));
    std::string text = terminal.styled(fmt::format("{:<{}}", shown, width));
    for (size_t i = 0; i < columns.size(); ++i) {
      text += gap(i) + std::string(columns[i].heading.size() - 1, ' ');
      text += cells[i]
                  ? terminal.styled(std::string(1, info(*cells[i]).sign), info(*cells[i]).style)
                  : " ";
    }
    terminal.print_line(text.substr(0, text.find_last_not_of(' ') + 1));
  }
}

// It is the legend too.
void print_totals(Terminal& terminal, const std::vector<MatrixColumn>& columns,
                  const std::vector<MatrixLine>& lines) {
  using enum Standing;
  constexpr std::array kOrder = {works,   partial,    wrong,     known,
                                 missing, consistent, unchecked, untried};
  std::vector<std::map<char, int64_t>> counts(columns.size());
  std::set<char> signs;
  for (const MatrixLine& line : lines) {
    for (size_t i = 0; i < columns.size(); ++i) {
      if (line.cells[i]) ++counts[i][*signs.insert(info(*line.cells[i]).sign).first];
    }
  }
  std::string headings = fmt::format("{:<21}", counted(std::ssize(lines), "operator"));
  std::vector<std::string> texts;
  texts.reserve(columns.size());
  for (const MatrixColumn& column : columns) {
    texts.push_back(fmt::format("{:<5}{:<16}", column.heading,
                                column.name.empty() ? "no tensor" : column.name));
  }
  for (const Standing standing : kOrder) {
    const StandingInfo& about = info(standing);
    if (!signs.contains(about.sign)) continue;
    const std::string heading = fmt::format("  {} {}", about.sign, about.name);
    headings += heading;
    for (size_t i = 0; i < columns.size(); ++i) {
      const int64_t count = counts[i][about.sign];
      texts[i] += fmt::format("{:>{}}", count > 0 ? with_commas(count) : "", heading.size());
    }
  }
  terminal.heading(headings);
  for (const std::string& text : texts)
    terminal.print(text.substr(0, text.find_last_not_of(' ') + 1));
}

}  // namespace

void print_matrix(Terminal& terminal, const Matrix& matrix, size_t most_operators,
                  const std::string& folder) {
  const std::vector<MatrixColumn> columns = columns_of(matrix);
  const std::vector<MatrixLine> all = lines_of(matrix, columns);
  if (all.empty()) return;
  std::vector<MatrixLine> shown = all;
  if (all.size() > most_operators) {
    const auto trouble = [](const MatrixLine& line) {
      return std::tuple(line.count(Standing::wrong), line.count(Standing::known),
                        line.count(Standing::missing) + line.count(Standing::partial));
    };
    std::ranges::stable_sort(shown, std::greater(), trouble);
    shown.resize(most_operators);
  }
  terminal.heading("Operators by dtype and by check");
  print_lines(terminal, columns, shown);
  if (shown.size() < all.size()) {
    terminal.print(fmt::format("and {}; opdiff show {} --matrix lists them all",
                               counted(std::ssize(all) - std::ssize(shown), "more operator"),
                               shell_word(folder)));
  }
  print_totals(terminal, columns, all);
}

}  // namespace opdiff
