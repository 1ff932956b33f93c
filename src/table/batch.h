// The slices by which rows are compared with each other. docs/ttk.md, "Determinism", says how.
#pragma once

#include "table/row.h"

namespace opdiff {

// Sets `batch` and `batch_id` from the three batch columns. The row has its tensors already.
// Throws RowError.
void read_batch(TableRow& row);

// The slice must lie within the tensor.
Tensor slice_of(Tensor tensor, const BatchSlice& slice);

}  // namespace opdiff
