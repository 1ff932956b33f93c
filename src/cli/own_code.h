// The flags by which the user names code of their own. Nothing else makes opdiff import any.
#pragma once

#include "cli/command_line.h"
#include "exec/settings.h"

namespace opdiff {

// --plugin and --kernel.
void declare_own_code(CommandLine& line, Settings& settings);

}  // namespace opdiff
