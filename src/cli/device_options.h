#pragma once

#include "cli/command_line.h"
#include "run/run.h"

namespace opdiff {

// Flags give memory in this unit.
inline constexpr double kGibibyte = 1 << 30;

// Declares --device and the options that go with it, and makes the accelerator the default.
void declare_devices(CommandLine& line, RunOptions& options);

}  // namespace opdiff
