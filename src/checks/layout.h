#pragma once

#include "exec/unspecified.h"
#include "tensor/guarded.h"

namespace opdiff {

// One step of the layout check: the subject on these views against itself on contiguous tensors.
Outcome try_layouts(const Context& plain, std::vector<Layout> of_inputs, Layout of_gradients,
                    UnspecifiedOutputs& unspecified);

}  // namespace opdiff
