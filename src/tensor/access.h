// Reading and writing a tensor's elements in row-major order, whatever its strides, a bounded
// block at a time.
#pragma once

#include <complex>
#include <functional>
#include <span>
#include <string>

#include "tensor/tensor.h"

namespace opdiff {

// Elements in a block: a few blocks of the widest dtype fit in the first-level cache.
inline constexpr int64_t kBlock = 1024;

// Converts `count` packed numbers of a dtype that is not complex.
void decode(DType dtype, const std::byte* from, int64_t count, double* to);
// Floats round to the nearest; integers truncate and saturate, with 0 for NaN.
void encode(DType dtype, const double* from, int64_t count, std::byte* to);
double round_to(DType dtype, double value);

class BlockAccess {
 public:
  explicit BlockAccess(const Tensor& tensor);

  // Elements [begin, begin + count), packed; count <= kBlock. Valid until the next call.
  const std::byte* bytes(int64_t begin, int64_t count);
  // The same as doubles, two for a complex element.
  const double* numbers(int64_t begin, int64_t count);
  void write_bytes(int64_t begin, int64_t count, const std::byte* from);
  void write_numbers(int64_t begin, int64_t count, const double* from);

 private:
  template <bool kWrite>
  void transfer(int64_t begin, int64_t count, std::byte* packed);

  DType dtype_;
  std::byte* data_;
  bool contiguous_;
  Shape shape_;  // without axes of extent 1, and with neighbours merged where possible
  Shape strides_;
  alignas(64) std::array<std::byte, kBlock * 16> packed_;
  alignas(64) std::array<double, kBlock * 2> numbers_;
};

// The shapes must hold equally many elements. Converts if the dtypes differ, but not between
// real and complex.
void copy_into(const Tensor& from, const Tensor& to);
// A contiguous copy.
Tensor convert(const Tensor& tensor, DType dtype);
// A contiguous copy in `dtype`, with `edit(first_number, numbers)` applied to each block.
Tensor transform(const Tensor& tensor, DType dtype,
                 const std::function<void(int64_t, std::span<double>)>& edit);

// A view of the one element at `index` in row-major order.
Tensor element_view(const Tensor& tensor, int64_t index);
std::complex<double> element(const Tensor& tensor, int64_t index);
// Exact, and as short as the dtype allows.
std::string element_text(const Tensor& tensor, int64_t index);

// For small tensors. A complex element takes two numbers.
Tensor from_numbers(DType dtype, Shape shape, std::span<const double> numbers);
std::vector<double> to_numbers(const Tensor& tensor);

}  // namespace opdiff
