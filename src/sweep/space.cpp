#include "sweep/space.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "tensor/access.h"

namespace opdiff {
namespace {

// So few are all tried, whatever their dtypes.
constexpr double kFewInputs = 1 << 20;

int bits_of(DType dtype) { return 8 * size_of(dtype); }
uint64_t sign_bit(DType dtype) { return uint64_t{1} << (bits_of(dtype) - 1); }
bool is_signed(DType dtype) { return info(dtype).lowest < 0; }

double size_of_line(const NumberLine& line) {
  return double(uint64_t(line.all.high) - uint64_t(line.all.low)) + 1;
}

// The bit pattern with this index among a line's, and how many from it on are consecutive.
std::pair<uint64_t, int64_t> pattern_run(const NumberLine& line, int64_t index) {
  const auto [low, high] = line.all;
  const int64_t positives = high < 0 ? 0 : high - std::max<int64_t>(low, 0) + 1;
  if (index < positives) return {std::max<int64_t>(low, 0) + index, positives - index};
  const int64_t first = is_inexact(line.dtype) ? std::min<int64_t>(high, -1) : low;
  return {line.bits_at(first) + index - positives, high - low + 1 - index};
}

}  // namespace

bool is_sweepable(DType dtype) { return is_inexact(dtype) || size_of(dtype) <= 4; }

NumberLine::NumberLine(DType type, const std::optional<std::array<double, 2>>& range)
    : dtype(type) {
  const auto most = int64_t(sign_bit(dtype) - 1);
  all = is_signed(dtype) ? Stretch{~most, most} : Stretch{0, 2 * most + 1};
  if (dtype == DType::boolean) all.high = 1;
  if (!range) return;
  auto [low, high] = *range;
  if (!is_inexact(dtype)) std::tie(low, high) = std::pair(std::ceil(low), std::floor(high));
  // Both zeros are in it, or neither.
  all = {place_of(low == 0 ? -0.0 : std::max(low, info(dtype).lowest)),
         place_of(high == 0 ? 0.0 : std::min(high, info(dtype).highest))};
}

int64_t NumberLine::place_of(double value) const {
  if (!is_inexact(dtype)) return int64_t(round_to(dtype, value));
  uint64_t bits = 0;
  encode(dtype, &value, 1, reinterpret_cast<std::byte*>(&bits));
  const bool negative = is_signed(dtype) && (bits & sign_bit(dtype)) != 0;
  return int64_t(negative ? ~(bits - sign_bit(dtype)) : bits);
}

uint64_t NumberLine::bits_at(int64_t place) const {
  return place < 0 && is_inexact(dtype) ? ~uint64_t(place) | sign_bit(dtype) : place;
}

double NumberLine::value_at(int64_t place) const {
  const uint64_t bits = bits_at(place);
  double value = 0;
  decode(dtype, reinterpret_cast<const std::byte*>(&bits), 1, &value);
  return value;
}

int NumberLine::digits() const {
  return is_inexact(dtype) ? -std::ilogb(info(dtype).epsilon) : bits_of(dtype) - 6;
}

std::vector<NumberLine::Stretch> NumberLine::binades() const {
  const int64_t high = std::min(all.high, place_of(info(dtype).highest));
  const int64_t mask = (int64_t{1} << digits()) - 1;
  std::vector<Stretch> found;
  for (int64_t low = std::max(all.low, place_of(info(dtype).lowest)); low <= high;) {
    found.push_back({low, std::min(low | mask, high)});
    low = found.back().high + 1;
  }
  return found;
}

InputSpace::InputSpace(const Case& call, bool all_pairs) {
  double count = 1;
  int bits = 0;
  for (const TensorSpec& tensor : call.tensors) {
    if (!is_sweepable(tensor.dtype)) {
      obstacle_ = fmt::format("a sweep takes no {} operand", info(tensor.dtype).name);
      return;
    }
    dtypes_.push_back(tensor.dtype);
    for (int part = 0; part < parts_of(tensor.dtype); ++part) {
      count *= size_of_line(lines_.emplace_back(info(tensor.dtype).part, tensor.range));
    }
    bits += bits_of(tensor.dtype);
  }
  if (lines_.empty() || lines_.size() > kMostLines) {
    obstacle_ =
        fmt::format("a sweep takes from 1 to {} real operands, not {}", kMostLines, lines_.size());
    return;
  }
  const bool asked = bits <= 32 && (lines_.size() == 1 || all_pairs);
  if (lines_.size() == dtypes_.size() && (asked || count <= kFewInputs)) count_ = int64_t(count);
}

int64_t InputSpace::parts() const { return std::max<int64_t>(count_ - 1, 0) / kPartInputs + 1; }

std::vector<Tensor> InputSpace::operands(int64_t first, int64_t count) const {
  std::vector<Tensor> tensors;
  int64_t period = count_;  // so many inputs share a value of the operand
  for (const NumberLine& line : lines_) {
    const auto size = int64_t(size_of_line(line));
    period /= size;
    const int bytes = size_of(line.dtype);
    std::byte* data = tensors.emplace_back(allocate(line.dtype, {count})).data;
    for (int64_t done = 0; done < count;) {
      const int64_t at = first + done;
      const auto [pattern, consecutive] = pattern_run(line, at / period % size);
      const int64_t run = std::min(count - done, period == 1 ? consecutive : period - at % period);
      write_patterns(pattern, period == 1 ? 1 : 0, run, bytes, data + done * bytes);
      done += run;
    }
  }
  return tensors;
}

std::vector<Tensor> InputSpace::operands(std::span<const SweepPoint> points) const {
  std::vector<Tensor> tensors;
  size_t first_line = 0;
  for (const DType dtype : dtypes_) {
    std::byte* to = tensors.emplace_back(allocate(dtype, {std::ssize(points)})).data;
    const int bytes = size_of(info(dtype).part);
    const size_t end = first_line + parts_of(dtype);
    for (const SweepPoint& point : points) {
      for (size_t i = first_line; i < end; ++i, to += bytes) {
        const uint64_t bits = lines_[i].bits_at(point[i]);
        std::memcpy(to, &bits, bytes);
      }
    }
    first_line = end;
  }
  return tensors;
}

}  // namespace opdiff
