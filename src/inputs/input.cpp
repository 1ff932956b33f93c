#include "inputs/input.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "base/parallel.h"
#include "tensor/access.h"

namespace opdiff {

Tensor Input::make() const {
  if (spec.strides.empty() && spec.offset == 0) {
    return values ? convert(*values, spec.dtype)
                  : random_tensor(spec.dtype, spec.shape, recipe, key);
  }
  Tensor view = random_tensor(spec.dtype, {spec.offset + storage_size(spec)}, recipe, key);
  view.shape = spec.shape;
  view.strides = spec.strides.empty() ? contiguous_strides(spec.shape) : spec.strides;
  view.offset = spec.offset;
  view.data += spec.offset * size_of(spec.dtype);
  if (values) copy_into(*values, view);
  return view;
}

bool Input::matches(const Tensor& tensor) const {
  if (tensor.shape != spec.shape || tensor.dtype != spec.dtype) return false;
  const std::optional<Tensor> whole = spec.strides.empty() && spec.offset == 0 ? values : make();
  std::atomic<bool> same = true;
  for_each_chunk(tensor.size(), [&](int64_t, int64_t begin, int64_t end) {
    BlockAccess actual(tensor);
    BlockAccess stored(whole ? *whole : tensor);
    alignas(64) std::array<std::byte, kBlock * 16> drawn;
    for (int64_t at = begin; at < end && same; at += kBlock) {
      const int64_t count = std::min(kBlock, end - at);
      if (!whole) fill_range(spec.dtype, recipe, key, at, count, drawn.data());
      const std::byte* expected = whole ? stored.bytes(at, count) : drawn.data();
      if (std::memcmp(actual.bytes(at, count), expected, count * size_of(spec.dtype)) != 0) {
        same = false;
      }
    }
  });
  return same;
}

}  // namespace opdiff
