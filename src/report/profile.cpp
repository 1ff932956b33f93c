#include "report/profile.h"

#include <fmt/format.h>

#include "base/json.h"

namespace opdiff {
namespace {

struct Line {
  const char* name;
  const char* meaning;
};
// By Activity.
constexpr std::array<Line, kActivities> kLines = {
    {{"binding", "parsing lines and matching them to records"},
     {"inputs", "choosing and filling them"},
     {"subject", "forward and backward, with handing tensors over"},
     {"reference", "the same, and reruns in float64"},
     {"comparison", "judging results and inputs"},
     {"waiting", "for work, for memory and for fresh workers"}}};

}  // namespace

void print_profile(Terminal& terminal, const Spent& spent) {
  const double total = spent.total();
  const auto print = [&](const Line& line, double seconds) {
    terminal.print_line(fmt::format("  {:<12}{:>10.2f} s {:>5.1f}%  {}", line.name, seconds,
                                    total > 0 ? 100 * seconds / total : 0,
                                    terminal.styled(line.meaning, Style::dim)));
  };
  terminal.print_line("\n" + terminal.styled("Where the workers' time went", Style::bold));
  for (size_t i = 0; i < kActivities; ++i) print(kLines[i], spent.seconds[i]);
  print({"total", ""}, total);
  print({"frameworks", "of subject and reference: inside the frameworks' own calls"},
        spent.in_frameworks);
}

std::string profile_text(const Spent& spent) {
  Json object;
  for (size_t i = 0; i < kActivities; ++i) object[kLines[i].name] = spent.seconds[i];
  object["frameworks"] = spent.in_frameworks;
  return to_text(object);
}

}  // namespace opdiff
