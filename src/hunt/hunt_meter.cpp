#include "hunt/hunt_meter.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace opdiff {

void HuntMeter::show(const HuntStanding& standing) {
  const double pause = terminal_.interactive() ? 0.1 : std::clamp(standing.seconds / 10, 1.0, 10.0);
  if (standing.elapsed - shown_ < pause) return;
  shown_ = standing.elapsed;
  const std::string text =
      fmt::format("{} left  {}  {}/{}  {}", human_duration(standing.seconds - standing.elapsed),
                  counted(standing.cases, "case"), with_commas(standing.reached),
                  counted(standing.apis, "API"), counted(standing.causes, "new cause"));
  if (!terminal_.interactive()) return terminal_.print_line(text);
  const int cells = std::clamp(terminal_.width() - 70, 5, 40);
  const std::string bar(size_t(cells * standing.elapsed / standing.seconds), '=');
  terminal_.show_status(fmt::format("[{:<{}}] {}", bar, cells, text));
}

}  // namespace opdiff
