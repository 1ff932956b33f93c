#pragma once

#include "check/trial.h"

namespace opdiff {

// Marks the trial's outputs that the reference leaves open: they may well be uninitialised.
void mark_unspecified(const Trial& trial, const Trial& reference);

// For two runs of one framework that are about to be compared. Outputs that the record leaves
// unspecified, and that may be uninitialised, are marked as such in `baseline`.
void leave_out_unspecified(const Trial& trial, const Trial& baseline);

}  // namespace opdiff
