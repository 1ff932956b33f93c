#pragma once

#include "case/case.h"

namespace opdiff {

// A rough guess at a case's seconds on one core, good only for putting the long ones first.
double guess_seconds(const Case& call);
// What a check adds to that, whatever the case's size.
double fixed_seconds(std::string_view check);

}  // namespace opdiff
