// NumPy's .npy format, version 1.0.
#pragma once

#include <filesystem>

#include "tensor/tensor.h"

namespace opdiff {

// In row-major order. The floats that NumPy lacks are widened to 32 bits, which is exact.
// Throws UserError.
void write_npy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace opdiff
