#include "tensor/tensor.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>

namespace opdiff {
namespace {

constexpr size_t kAlignment = 64;
constexpr size_t kHugePage = size_t{2} << 20;
// No machine has more, and this leaves room to multiply by the widest dtype's size.
constexpr int64_t kMostElements = int64_t{1} << 58;

size_t round_up(size_t value, size_t unit) { return (value + unit - 1) / unit * unit; }

}  // namespace

int64_t Tensor::size() const { return element_count(shape); }

int64_t Tensor::span() const {
  int64_t last = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) last += (shape[axis] - 1) * strides[axis];
  return size() == 0 ? 0 : last + 1;
}

bool Tensor::is_contiguous() const {
  int64_t expected = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] != 1 && strides[axis] != expected) return size() == 0;
    expected *= shape[axis];
  }
  return true;
}

Tensor allocate(DType dtype, Shape shape) {
  if (element_count(shape) > kMostElements) throw std::bad_alloc();
  const size_t bytes = element_count(shape) * size_of(dtype);
  // Faulting in small pages takes several times longer than filling them.
  const bool huge = bytes >= 2 * kHugePage;
  const size_t alignment = huge ? kHugePage : kAlignment;
  // Aligning by hand keeps malloc on its fast path. The slack also absorbs a short overrun.
  void* block = std::malloc(round_up(bytes, alignment) + alignment + kAlignment);
  if (block == nullptr) throw std::bad_alloc();
  const auto address = reinterpret_cast<uintptr_t>(block);
  std::byte* data = static_cast<std::byte*>(block) + (round_up(address, alignment) - address);
  if (huge) madvise(data, round_up(bytes, alignment), MADV_HUGEPAGE);
  Shape strides = contiguous_strides(shape);
  return {dtype, std::move(shape), std::move(strides), data, {block, std::free}};
}

Tensor zeros(DType dtype, Shape shape) {
  Tensor tensor = allocate(dtype, std::move(shape));
  std::memset(tensor.data, 0, tensor.size() * size_of(dtype));
  return tensor;
}

int64_t element_count(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  return count;
}

std::optional<int64_t> checked_element_count(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) {
    if (__builtin_mul_overflow(count, std::max<int64_t>(extent, 1), &count)) return std::nullopt;
  }
  return element_count(shape);
}

Shape contiguous_strides(const Shape& shape) {
  Shape strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

Shape unravel(int64_t index, const Shape& shape) {
  Shape position(shape.size());
  for (size_t axis = shape.size(); axis-- > 0 && index > 0;) {
    position[axis] = index % shape[axis];
    index /= shape[axis];
  }
  return position;
}

std::string shape_text(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

}  // namespace opdiff
