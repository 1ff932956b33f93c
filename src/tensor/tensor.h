#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tensor/dtype.h"

namespace opdiff {

using Shape = std::vector<int64_t>;

// A strided view of host memory. Copies share the memory.
struct Tensor {
  DType dtype = DType::float32;
  Shape shape;
  Shape strides;  // in elements; zero and negative ones are allowed
  std::byte* data = nullptr;
  std::shared_ptr<void> owner;
  int64_t offset = 0;  // elements before `data` that a framework is to see as part of the storage

  int64_t size() const;
  // Elements from the first to the last, with those between. For strides that are not negative.
  int64_t span() const;
  bool is_contiguous() const;
};

// Contiguous, uninitialised, and aligned for any vector.
Tensor allocate(DType dtype, Shape shape);
Tensor zeros(DType dtype, Shape shape);

int64_t element_count(const Shape& shape);
// Nothing if the product of the non-zero extents does not fit in int64.
std::optional<int64_t> checked_element_count(const Shape& shape);
Shape contiguous_strides(const Shape& shape);
// The coordinates of the element at `index` in row-major order.
Shape unravel(int64_t index, const Shape& shape);
std::string shape_text(const Shape& shape);

}  // namespace opdiff
