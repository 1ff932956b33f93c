// Where among an API's lines a known behaviour lies, learnt from lines that show it and others that
// do not. It tells which lines would only show it again, and when a line fails for another reason.
#pragma once

#include <span>

#include "hunt/features.h"

namespace opdiff {

class FailingRegion {
 public:
  using Others = std::span<const Features* const>;

  FailingRegion(const Features& line, Others others) : common_(line) { tell_from(others); }

  // Whether what its lines share with this one still sets them apart.
  bool can_take(const Features& line, Others others) const;
  void take(const Features& line, Others others);
  // Chooses anew what to know its lines by, as when one that it predicted has turned out otherwise.
  void tell_from(Others others);

  bool predicts(const Features& line) const { return distinct_ && has_all(line, marks_); }

 private:
  Features common_;  // to all of its lines
  Features marks_;   // a few of those, which none of the others has together
  bool distinct_ = false;
};

}  // namespace opdiff
