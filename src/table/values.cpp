#include "table/values.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <unordered_set>

#include "base/parallel.h"
#include "tensor/access.h"

namespace opdiff {
namespace {

constexpr int64_t kMostCopies = 2048;
constexpr double kSigmas = 3;

double fraction(Key key, int64_t index) { return (random_word(key, index) + 0.5) * 0x1p-32; }

uint64_t wide_word(Key key, int64_t index) {
  return uint64_t{random_word(key, index)} << 32 | random_word(key ^ kSecondWord, index);
}

double truncated_normal(Key key, int64_t index) {
  for (;; key = derive_key(key, "again")) {
    const double z = std::sqrt(-2 * std::log(fraction(key, index))) *
                     std::cos(2 * std::numbers::pi * fraction(key ^ kSecondWord, index));
    if (std::fabs(z) <= kSigmas) return z;
  }
}

template <class Draw>
void fill_with(const Tensor& numbers, Draw draw) {
  for_each_chunk(numbers.size(), [&](int64_t, int64_t begin, int64_t end) {
    BlockAccess access(numbers);
    std::array<double, kBlock> block;
    for (int64_t at = begin; at < end; at += kBlock) {
      const int64_t count = std::min(kBlock, end - at);
      for (int64_t i = 0; i < count; ++i) block[i] = draw(at + i);
      access.write_numbers(at, count, block.data());
    }
  });
}

// A value as the dtype holds it. 64-bit integers do not pass through a double.
std::string bits_of(DType dtype, const Literal& value) {
  const DTypeInfo& type = info(dtype);
  std::string bits(type.bytes, '\0');
  if (type.bytes == 8 && !is_inexact(dtype) && value.kind == Literal::integer) {
    const bool is_signed = dtype == DType::int64;
    const auto word = static_cast<uint64_t>(std::clamp<__int128_t>(
        value.whole, is_signed ? INT64_MIN : 0, is_signed ? INT64_MAX : UINT64_MAX));
    std::memcpy(bits.data(), &word, sizeof word);
    return bits;
  }
  double number = value.as_double();
  const bool has_infinity = is_inexact(dtype) && (type.bytes > 1 || dtype == DType::float8_e5m2);
  if (!std::isnan(number) && !(has_infinity && std::isinf(number)))
    number = std::clamp(number, type.lowest, type.highest);
  encode(dtype, &number, 1, reinterpret_cast<std::byte*>(bits.data()));
  return bits;
}

std::vector<std::string> values_to_plant(DType dtype, std::vector<Literal> range) {
  const Recipe interval = sampled_interval(dtype, range);
  const bool whole = !is_inexact(dtype);
  if (dtype == DType::float8_e8m0fnu || (whole && range[0].kind == Literal::real))
    range[0] = interval.low;
  if (dtype == DType::float8_e8m0fnu || (whole && range[1].kind == Literal::real))
    range[1] = interval.high;
  std::vector<std::string> distinct;
  std::unordered_set<std::string> seen;
  for (const Literal& value : range) {
    std::string bits = bits_of(dtype, value);
    if (seen.insert(bits).second) distinct.push_back(std::move(bits));
  }
  return distinct;
}

void plant(const Tensor& numbers, const std::vector<std::string>& values, Key key) {
  const int64_t n = numbers.size();
  const int64_t k = std::ssize(values);
  const int64_t count = n <= 4 * k ? std::min(n, k) : std::min(n / (4 * k), kMostCopies) * k;
  const uint64_t first = random_word(key, 0);
  std::unordered_set<int64_t> taken;
  for (int64_t draw = 1; std::ssize(taken) < count; ++draw) {
    const auto position = static_cast<int64_t>(wide_word(key, draw) % n);
    if (!taken.insert(position).second) continue;
    const std::string& bits = values[(first + taken.size()) % k];
    std::memcpy(numbers.data + position * bits.size(), bits.data(), bits.size());
  }
}

void sample(const Tensor& numbers, const Recipe& interval, bool normal, Key key) {
  const DType dtype = numbers.dtype;
  const DTypeInfo& type = info(dtype);
  const bool whole = !is_inexact(dtype);
  if (!whole && dtype != DType::float64 && type.lowest < 0 && interval.low <= 0.99 * type.lowest &&
      interval.high >= 0.99 * type.highest) {
    const double least = std::ceil(std::log10(type.smallest_normal));
    const double decades = std::floor(std::log10(type.highest)) - least + 1;
    fill_with(numbers, [&](int64_t i) {
      return (2 * fraction(key, i) - 1) *
             std::pow(10.0, least + std::floor(fraction(key ^ kSecondWord, i) * decades));
    });
  } else if (normal && dtype != DType::boolean) {
    const double middle = interval.low / 2 + interval.high / 2;
    const double sigma = (interval.high / 2 - interval.low / 2) / kSigmas;
    fill_with(numbers, [&](int64_t i) {
      const double value = middle + sigma * truncated_normal(key, i);
      return whole ? std::round(value) : value;
    });
  } else {
    for_each_chunk(numbers.size(), [&](int64_t, int64_t begin, int64_t end) {
      fill_range(dtype, interval, key, begin, end - begin, numbers.data + begin * type.bytes);
    });
  }
}

}  // namespace

Recipe sampled_interval(DType dtype, const std::vector<Literal>& range) {
  const DTypeInfo& type = info(dtype);
  double low = range[0].as_double();
  double high = range[1].as_double();
  if (dtype == DType::float8_e8m0fnu) {
    if (!(low > 0) || std::isinf(low)) low = 0x1p-3;
    if (!(high > 0) || std::isinf(high)) high = 0x1p7;
  }
  const auto usable = [&](double bound) {
    return std::isnan(bound) ? 0 : std::clamp(bound, type.lowest, type.highest);
  };
  Recipe interval{std::min(usable(low), usable(high)), std::max(usable(low), usable(high))};
  if (!is_inexact(dtype)) {
    interval.low = std::ceil(interval.low);
    interval.high = std::max(interval.low, std::floor(interval.high));
  }
  return interval;
}

Tensor draw_values(DType dtype, Shape shape, const std::vector<Literal>& range, bool normal,
                   Key key) {
  Tensor tensor = allocate(dtype, std::move(shape));
  // Each part of a complex number is drawn on its own.
  const Tensor numbers{info(dtype).part, {tensor.size() * parts_of(dtype)}, {1}, tensor.data};
  const std::vector<std::string> values = values_to_plant(numbers.dtype, range);
  if (values_to_plant(numbers.dtype, {range[0], range[1]}).size() == 1) {
    const size_t bytes = values[0].size();
    for (int64_t i = 0; i < numbers.size(); ++i)
      std::memcpy(numbers.data + i * bytes, values[0].data(), bytes);
  } else {
    sample(numbers, sampled_interval(numbers.dtype, range), normal, key);
  }
  plant(numbers, values, derive_key(key, "positions"));
  return tensor;
}

Tensor view_of(const Tensor& storage, const TensorSpec& view) {
  return {storage.dtype,
          view.shape,
          view.strides.empty() ? contiguous_strides(view.shape) : view.strides,
          storage.data + view.offset * size_of(storage.dtype),
          storage.owner,
          view.offset};
}

}  // namespace opdiff
