#include "tensor/guarded.h"

#include <algorithm>
#include <cstring>

#include "tensor/access.h"

namespace opdiff {
namespace {

constexpr int64_t kGuardBytes = 256;
// As any float it is huge, so a stray read shows too. Booleans need a legal value.
constexpr int kPattern = 0x7b;
// Odd, so that the view is not aligned for any vector.
constexpr int64_t kOffset = 3;

int pattern_for(DType dtype) { return dtype == DType::boolean ? 1 : kPattern; }

Shape strides_for(const Shape& shape, Layout layout) {
  Shape strides(shape.size());
  int64_t stride = layout == Layout::strided ? 2 : 1;
  for (size_t step = 0; step < shape.size(); ++step) {
    const size_t axis = layout == Layout::transposed ? step : shape.size() - 1 - step;
    strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1) + (layout == Layout::strided && step == 0);
  }
  return strides;
}

}  // namespace

Tensor repeat_first_slice(Tensor tensor) {
  const auto axis = std::find_if(tensor.shape.begin(), tensor.shape.end(),
                                 [](int64_t extent) { return extent > 1; });
  if (axis != tensor.shape.end()) tensor.strides[axis - tensor.shape.begin()] = 0;
  return tensor;
}

GuardedTensor::GuardedTensor(const Tensor& values, Layout layout)
    : view_{values.dtype, values.shape, strides_for(values.shape, layout)} {
  if (layout == Layout::broadcast) view_ = repeat_first_slice(view_);
  view_.offset = layout == Layout::offset && values.size() > 0 ? kOffset : 0;
  const int bytes = size_of(values.dtype);
  buffer_ = allocate(DType::uint8, {(view_.offset + view_.span()) * bytes + 2 * kGuardBytes});
  std::memset(buffer_.data, pattern_for(values.dtype), buffer_.size());
  view_.data = buffer_.data + kGuardBytes + view_.offset * bytes;
  view_.owner = buffer_.owner;
  copy_into(values, view_);
}

std::optional<int64_t> GuardedTensor::find_stray_write() const {
  const auto pattern = std::byte(pattern_for(view_.dtype));
  alignas(16) std::array<std::byte, 16> element;
  element.fill(pattern);
  copy_into({view_.dtype, view_.shape, Shape(view_.shape.size(), 0), element.data()}, view_);
  const std::byte* begin = buffer_.data;
  const std::byte* end = begin + buffer_.size();
  const std::byte* found = std::find_if(begin, end, [&](std::byte b) { return b != pattern; });
  return found == end ? std::nullopt : std::optional(found - view_.data);
}

}  // namespace opdiff
