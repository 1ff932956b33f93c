#pragma once

#include "base/activity.h"
#include "report/terminal.h"

namespace opdiff {

// The workers' time by activity, as a table.
void print_profile(Terminal& terminal, const Spent& spent);
// The same as JSON, in seconds.
std::string profile_text(const Spent& spent);

}  // namespace opdiff
