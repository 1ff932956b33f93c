#pragma once

#include <chrono>

namespace opdiff {

// Seconds on a clock that all processes of the machine share and that never steps.
inline double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace opdiff
