#pragma once

#include "report/terminal.h"

namespace opdiff {

struct HuntStanding {
  double seconds = 0;  // in all
  double elapsed = 0;
  int64_t apis = 0;
  int64_t reached = 0;  // APIs that have had a case
  int64_t cases = 0;  // with those that are not stored: repeats of a cause, and steps of shrinking
  int64_t causes = 0;
};

// A hunt's progress is its time: a bar, or a plain line now and then where there is no terminal.
class HuntMeter {
 public:
  explicit HuntMeter(Terminal& terminal) : terminal_(terminal) {}

  void show(const HuntStanding& standing);

 private:
  Terminal& terminal_;
  double shown_ = 0;
};

}  // namespace opdiff
