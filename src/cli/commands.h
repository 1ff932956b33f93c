// Each command declares its options, parses them, does its work and returns the exit status.
#pragma once

#include "cli/command_line.h"

namespace opdiff {

inline constexpr int kExitClean = 0;
inline constexpr int kExitFindings = 1;
inline constexpr int kExitUsage = 2;
inline constexpr int kExitInterrupted = 130;

// In the order of the help.
enum class Topic : uint8_t { running, reading, cases, stand_ins, set_up };

struct Command {
  Topic topic;
  const char* name;
  const char* summary;
  int (*run)(CommandLine&);
};

// A command's file defines one of these, and that is all it takes to add the command.
struct Registration {
  explicit Registration(const Command& command) noexcept;
};

// By topic, then by name.
const std::vector<Command>& all_commands();

}  // namespace opdiff
