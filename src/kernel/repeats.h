#pragma once

#include "exec/context.h"

namespace opdiff {

// Makes two calls on different values, both forward before either backward, as a model with two
// such layers does. Neither may touch the other's results, nor its own inputs and output gradients.
// The backend "subject:twice" gives the gradients of a second backward.
Outcome check_interleaved(const Context& context);

}  // namespace opdiff
