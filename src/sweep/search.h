// Looks for the worst error where the inputs are too many to try: in every binade, around
// landmarks, where results change their sign or stop being finite, and then ever closer to the
// worst so far. The same key and the same answers give the same inputs.
#pragma once

#include <functional>

#include "inputs/fill.h"
#include "sweep/space.h"

namespace opdiff {

// What the search needs to know of one input.
struct SearchClue {
  std::array<float, 2> error = {};  // forward and backward; 0 where it is counted apart
  uint32_t region = 0;              // differs across a zero, a pole or the end of a domain
};

// Gets each input once.
using AskInputs = std::function<std::vector<SearchClue>(std::span<const SweepPoint>)>;

// `thresholds` are the call's own numbers.
void search_inputs(const InputSpace& space, std::span<const double> thresholds, Key key,
                   const AskInputs& ask);

}  // namespace opdiff
