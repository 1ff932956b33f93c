// NumPy's .npy format, version 1.0.
#pragma once

#include <filesystem>

#include "tensor/tensor.h"

namespace opdiff {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

// NumPy's code, such as "f4". The floats that it lacks are raw bytes, and complex32 is pairs of
// float16.
std::string npy_code(DType dtype);
// All that comes before the elements of a row-major array of that code.
std::string npy_header(DType dtype, Shape shape);

// In row-major order. The floats that NumPy lacks are widened to 32 bits, which is exact.
// Throws UserError.
void write_npy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace opdiff
