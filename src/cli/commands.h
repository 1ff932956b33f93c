// Each command declares its options, parses them, does its work and returns the exit status.
#pragma once

#include "cli/command_line.h"

namespace opdiff {

inline constexpr int kExitClean = 0;
inline constexpr int kExitFindings = 1;
inline constexpr int kExitUsage = 2;
inline constexpr int kExitInterrupted = 130;

int run_command(CommandLine& line);
int export_command(CommandLine& line);
int lint_command(CommandLine& line);
int doctor_command(CommandLine& line);

}  // namespace opdiff
