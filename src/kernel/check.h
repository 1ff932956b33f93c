// `opdiff.check`: a callable and one example of its arguments. Variants of the example become
// cases, and src/checks judges them in the caller's process. docs/kernels.md is the manual.
#pragma once

#include "kernel/ledger.h"

namespace opdiff {

struct KernelFailure {
  Attempt attempt;  // shrunk; if it has not failed, it is why nothing could be checked
  std::string id;   // for `only`
  std::string shared;
};

struct KernelReport {
  uint64_t seed = 0;  // `only` has its own
  KernelTally tally;
  std::optional<KernelFailure> failure;
};

// `bound` has the backends "subject" and "reference", and the inputs of declared domains. Its
// reference is of the kind `plugin` if the stepwise backends serve too. Throws UserError.
KernelReport check_kernel(const KernelExample& example, Operation& bound, KernelOptions options);

}  // namespace opdiff
