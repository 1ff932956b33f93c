#pragma once

#include "cli/command_line.h"

namespace opdiff {

// The options of every command that reads one run.
struct Reading {
  explicit Reading(CommandLine& line) {
    line.positional("DIR", "A run's folder", folder);
    line.option("--known", "FILE", "Accepted findings (default: those that the run was given)",
                into(known_file));
  }
  Reading(const Reading&) = delete;

  std::string folder;
  std::string known_file;
};

}  // namespace opdiff
