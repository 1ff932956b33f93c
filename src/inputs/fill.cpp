#include "inputs/fill.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/hash.h"
#include "base/parallel.h"
#include "inputs/fill_kernels.h"
#include "tensor/access.h"

namespace opdiff {
namespace {

// The interval narrowed to numbers that a floating-point dtype holds, so that rounding a draw
// cannot carry it outside. One that holds no such number stays as it is.
std::pair<double, double> representable(DType dtype, double low, double high) {
  const auto rounded_up = [&](double value) {
    const int exponent = std::ilogb(std::max(std::fabs(value), info(dtype).smallest_normal));
    const double gap = std::ldexp(info(dtype).epsilon, exponent);
    return std::ceil(value / gap) * gap;
  };
  // Adding 0 turns -0 into +0: instruction sets order the two differently.
  const std::pair inner(rounded_up(low) + 0.0, -rounded_up(-high) + 0.0);
  return inner.first <= inner.second ? inner : std::pair(low, high);
}

// One block, which does not straddle a multiple of 2^32.
void fill_reals(DType dtype, const Recipe& recipe, Key key, int64_t first, int64_t count,
                std::byte* out) {
  const double low = std::clamp(recipe.low, info(dtype).lowest, info(dtype).highest);
  const double high = std::clamp(recipe.high, low, info(dtype).highest);
  const auto [least, most] = representable(dtype, low, high);
  // Halving first keeps the widest ranges finite.
  const RealRange range{low / 2 + high / 2, high / 2 - low / 2, least, most, recipe.either_sign};
  if (dtype == DType::float64) {
    fill_float64(range, key, first, count, reinterpret_cast<double*>(out));
  } else if (dtype == DType::float32) {
    fill_float32(range, key, first, count, reinterpret_cast<float*>(out));
  } else if (dtype == DType::float8_e8m0fnu) {
    std::array<double, kBlock> wide;
    fill_float64(range, key, first, count, wide.data());
    encode(dtype, wide.data(), count, out);
  } else {
    fill_minifloat(dtype, range, key, first, count, out);
  }
}

void fill_whole(DType dtype, const Recipe& recipe, Key key, int64_t first, int64_t count,
                std::byte* out) {
  const DTypeInfo& drawn_as = info(is_inexact(dtype) ? DType::int64 : dtype);
  const double lowest = std::ceil(std::max(drawn_as.lowest, info(dtype).lowest));
  const double highest = std::min(drawn_as.highest, info(dtype).highest);
  double low = std::clamp(std::ceil(recipe.low), lowest, highest);
  double high = std::clamp(std::floor(recipe.high), low, highest);
  if (is_inexact(dtype)) std::tie(low, high) = representable(dtype, low, high);
  const auto bits = [](double value) {
    return value < 0 ? static_cast<uint64_t>(int64_t(value)) : static_cast<uint64_t>(value);
  };
  const WholeRange range{bits(low), bits(high) - bits(low) + 1, recipe.either_sign && lowest < 0};
  if (!is_inexact(dtype)) {
    fill_integers(size_of(dtype), range, key, first, count, out);
    return;
  }
  std::array<int64_t, kBlock> whole;
  std::array<double, kBlock> wide;
  fill_integers(8, range, key, first, count, reinterpret_cast<std::byte*>(whole.data()));
  std::copy_n(whole.begin(), count, wide.begin());
  encode(dtype, wide.data(), count, out);
}

}  // namespace

Key derive_key(Key parent, std::string_view purpose, uint64_t position) {
  return hash_bytes(purpose, parent + position * 0x9e3779b97f4a7c15);
}

void fill_range(DType dtype, const Recipe& recipe, Key key, int64_t first, int64_t count,
                std::byte* out) {
  const DType part = info(dtype).part;
  const auto fill_block = recipe.whole || !is_inexact(part) ? fill_whole : fill_reals;
  const int64_t end = (first + count) * parts_of(dtype);
  for (int64_t at = first * parts_of(dtype); at < end;) {
    const int64_t size = std::min(kBlock - at % kBlock, end - at);
    fill_block(part, recipe, key, at, size, out);
    out += size * size_of(part);
    at += size;
  }
}

Tensor random_tensor(DType dtype, Shape shape, const Recipe& recipe, Key key) {
  Tensor tensor = allocate(dtype, std::move(shape));
  for_each_chunk(tensor.size(), [&](int64_t, int64_t begin, int64_t end) {
    fill_range(dtype, recipe, key, begin, end - begin, tensor.data + begin * size_of(dtype));
  });
  return tensor;
}

}  // namespace opdiff
