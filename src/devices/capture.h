#pragma once

#include <string>
#include <vector>

namespace opdiff {

struct Captured {
  bool succeeded = false;  // it ran, and exited with 0 in time
  std::string output;      // with its standard error
};

// Runs a command, found on the PATH, and kills it if it takes longer than `seconds`.
Captured capture(const std::vector<std::string>& command, double seconds);

}  // namespace opdiff
