#pragma once

#include "case/case.h"

namespace opdiff {

// A rough guess at a case's seconds on one core, good only for putting the long ones first.
// `bytes` is its predicted footprint.
double guess_seconds(const Case& call, double bytes);

}  // namespace opdiff
