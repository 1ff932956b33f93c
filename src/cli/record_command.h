#pragma once

#include "cli/run_options.h"

namespace opdiff {

// The options of `opdiff run` and the place, which `flag` names. `own.complete` finds it set.
RunRequest parse_with_place(CommandLine& line, const std::string& flag, const OwnCheck& own);

}  // namespace opdiff
