#include "inputs/fill.h"

#include <algorithm>
#include <cmath>

#include "base/hash.h"
#include "base/parallel.h"
#include "inputs/fill_kernels.h"
#include "tensor/access.h"

namespace opdiff {
namespace {

// One block, which does not straddle a multiple of 2^32.
void fill_reals(DType dtype, const Recipe& recipe, Key key, int64_t first, int64_t count,
                std::byte* out) {
  const double low = std::clamp(recipe.low, info(dtype).lowest, info(dtype).highest);
  const double high = std::clamp(recipe.high, low, info(dtype).highest);
  // Halving first keeps the widest ranges finite.
  const RealRange range{low / 2 + high / 2, high / 2 - low / 2, low, high, recipe.either_sign};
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
  const DTypeInfo& limits = info(is_inexact(dtype) ? DType::int64 : dtype);
  const double low = std::clamp(std::ceil(recipe.low), limits.lowest, limits.highest);
  const double high = std::clamp(std::floor(recipe.high), low, limits.highest);
  const auto bits = [](double value) {
    return value < 0 ? static_cast<uint64_t>(int64_t(value)) : static_cast<uint64_t>(value);
  };
  const WholeRange range{bits(low), bits(high) - bits(low) + 1,
                         recipe.either_sign && limits.lowest < 0};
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
