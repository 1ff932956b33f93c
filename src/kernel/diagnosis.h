#pragma once

#include "kernel/ledger.h"

namespace opdiff {

struct Diagnosis {
  Attempt smallest;
  std::string shared;  // by the failing variants, or empty
};

// Tries the failure at other extents, until the deadline. Those that pass go into the tally's rows.
Diagnosis diagnose(KernelTester& tester, Attempt failure, KernelTally& tally,
                   WorkDeadline deadline);

}  // namespace opdiff
