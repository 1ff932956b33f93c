// The ways in which a hunt runs a line, and how it divides an API's time among them.
#pragma once

#include <string>
#include <vector>

#include "exec/settings.h"

namespace opdiff {

// Edge values make a case tens of times as long, and most faults need a shape or an attribute
// instead. So a check that takes them is two approaches: many lines without, and fewer with.
struct Approach {
  std::string check;
  double share = 1;      // of the time, against the others'
  bool partial = false;  // it leaves out the edge values that the check takes
  bool edge_values = false;
  double setup_seconds = 0;  // as for a compile, whatever the case's size
};

// Every check that can find a fault in a line by itself.
std::vector<std::string> hunting_checks();

// The first is the scout: it meets each line before the others do.
std::vector<Approach> approaches_for(std::vector<std::string> checks, const Settings& settings);

}  // namespace opdiff
