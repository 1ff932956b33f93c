// Whose code a finding lies in.
#pragma once

#include "verdict/outcome.h"

namespace opdiff {

// One name for an operator's spellings: "torch.linalg.det" and "torch.Tensor.det" give "torch.det".
std::string common_name(std::string_view api);

// The innermost operator of a framework on a crash's stack, or empty.
std::string operator_on_stack(std::string_view native_stack);

// The kernel's source line that raised an exception, else the inner operator that it names, or
// empty. `api` is what was called, and `exception` the outcome's headline.
std::string origin_of_error(std::string_view api, const Outcome& outcome,
                            std::string_view exception);

}  // namespace opdiff
