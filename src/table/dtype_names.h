// TTK's names for dtypes.
#pragma once

#include "tensor/dtype.h"

namespace opdiff {

std::string_view ttk_name(DType dtype);
// Takes the short names too.
std::optional<DType> ttk_dtype(std::string_view name);
// Whether TTK has a dtype of this name and PyTorch has no operators for it.
bool is_lacking_dtype(std::string_view name);

}  // namespace opdiff
