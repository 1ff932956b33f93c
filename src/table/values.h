// A row's inputs: TTK's ranges and distributions, drawn with opdiff's generator.
#pragma once

#include "inputs/fill.h"
#include "table/row.h"

namespace opdiff {

// The interval that a range is sampled from, in a dtype.
Recipe sampled_interval(DType dtype, const std::vector<Literal>& range);
// `range` is as in RowTensor.
Tensor draw_values(DType dtype, Shape shape, const std::vector<Literal>& range, bool normal,
                   Key key);

Tensor view_of(const Tensor& storage, const TensorSpec& view);

}  // namespace opdiff
