#pragma once

#include "sweep/space.h"
#include "sweep/swept_call.h"

namespace opdiff {

// Calls the subject on one part of the inputs, and measures its results. Throws Concluded or
// Refusal.
Measurement measure_part(const Context& context, SweptCall& call, const InputSpace& space,
                         int64_t part);

// The same for one input, in every place of a body or a tail.
UlpTally measure_input(const Context& context, SweptCall& call, Placing placing, Stage stage,
                       const std::vector<double>& input);

}  // namespace opdiff
