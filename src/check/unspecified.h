#pragma once

#include "check/trial.h"

namespace opdiff {

// For two runs of one framework that are about to be compared. Outputs that the record leaves
// unspecified, and that may be uninitialised, are marked as such in `baseline`.
void leave_out_unspecified(const Trial& trial, const Trial& baseline);

}  // namespace opdiff
