// What works, by operator, dtype and check.
#pragma once

#include <map>

#include "report/groups.h"
#include "report/terminal.h"

namespace opdiff {

// What some rows say together. Several cells say the first that any of them does.
enum class Standing : uint8_t {
  wrong,
  known,       // wrong, and accepted
  partial,     // some cases work and others lack a kernel
  works,       // something independent has agreed
  missing,     // the plain call lacks a kernel
  consistent,  // it ran, or agreed with itself, and no more
  unchecked,
  lacking,  // what a further check needs is missing, such as a second derivative
  untried,  // every case was illegal or skipped
};
struct StandingInfo {
  std::string_view name;
  char sign;
  Style style;
};
inline constexpr std::array<StandingInfo, 9> kStandings = {{{"wrong", 'X', Style::red},
                                                            {"known", 'k', Style::yellow},
                                                            {"partly missing", '~', Style::yellow},
                                                            {"works", '+', Style::green},
                                                            {"missing", '-', Style::yellow},
                                                            {"consistent", '=', Style::plain},
                                                            {"unchecked", '?', Style::dim},
                                                            {"missing", '-', Style::yellow},
                                                            {"not tried", '.', Style::dim}}};
constexpr const StandingInfo& info(Standing standing) { return kStandings[size_t(standing)]; }

// Nothing for a line that does not parse or that a filter left out.
std::optional<Standing> standing_of(const Row& row, bool accepted);

struct MatrixCell {
  std::array<int32_t, kStandings.size()> rows = {};  // by their own standing
  Standing standing() const;
};

class Matrix {
 public:
  // A case counts under its main_dtype(), which is empty if it has no tensor.
  using Cells =
      std::map<std::pair<std::string_view, std::string>, MatrixCell>;  // by dtype and check

  // `accepted` is whether a known finding accepts the row.
  void add(const Row& row, bool accepted = false);

  const std::map<std::string, Cells>& operators() const { return operators_; }
  // Those that occur, in their usual order.
  std::vector<std::string_view> dtypes() const;
  std::vector<std::string> checks() const;

 private:
  std::map<std::string, Cells> operators_;
};

// A line for each operator, and how many operators stand how in each column. With more than
// `most_operators`, only the worst get lines, and the reader is sent to `opdiff show folder`.
void print_matrix(Terminal& terminal, const Matrix& matrix, size_t most_operators = SIZE_MAX,
                  const std::string& folder = "DIR");

}  // namespace opdiff
