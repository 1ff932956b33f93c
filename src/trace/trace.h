#pragma once

#include <string>
#include <vector>

#include "exec/settings.h"

namespace opdiff {

// Runs the program, writes its calls to the case file `output`, and returns its wait status. An
// earlier trace there is lost only to a successful run. It keeps the operators of the plugins and
// kernels in `settings`. Throws UserError.
int trace_program(const std::vector<std::string>& command, const std::string& output,
                  const Settings& settings);

}  // namespace opdiff
