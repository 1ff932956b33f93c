#include "compare/distribution.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>

#include "tensor/access.h"

namespace opdiff {
namespace {

constexpr double kFalseAlarms = 1e-7;

// By radix, several times faster than by comparisons at a sample's size. There is no NaN.
void sort_numbers(std::vector<double>& numbers) {
  constexpr int kBits = 11;
  constexpr size_t kDigits = size_t{1} << kBits;
  if (numbers.size() < kDigits) return std::sort(numbers.begin(), numbers.end());
  std::vector<double> sorted(numbers.size());
  for (int shift = 0; shift < 64; shift += kBits) {
    const auto digit = [shift](double number) {
      // As unsigned numbers, these rise as the doubles do.
      const auto bits = std::bit_cast<uint64_t>(number);
      return (bits >> 63 != 0 ? ~bits : bits | uint64_t{1} << 63) >> shift & (kDigits - 1);
    };
    std::array<size_t, kDigits> places = {};
    for (const double number : numbers) ++places[digit(number)];
    if (places[digit(numbers[0])] == numbers.size()) continue;
    std::exclusive_scan(places.begin(), places.end(), places.begin(), size_t{0});
    for (const double number : numbers) sorted[places[digit(number)]++] = number;
    numbers.swap(sorted);
  }
}

}  // namespace

void Sample::add(const Tensor& draws) {
  const int64_t step = std::max<int64_t>(draws.size() / kWanted, 1) * kBlock;
  BlockAccess access(draws);
  for (int64_t at = 0; at < draws.size(); at += step) {
    const int64_t count = std::min(kBlock, draws.size() - at);
    const double* numbers = access.numbers(at, count);
    // NaN has no order; as the largest value it still counts.
    std::transform(numbers, numbers + count * parts_of(draws.dtype), std::back_inserter(values_),
                   [](double value) { return std::isnan(value) ? INFINITY : value; });
  }
}

Sample::Gap Sample::gap_to(Sample& other) {
  sort_numbers(values_);
  sort_numbers(other.values_);
  const auto n = double(size());
  const auto m = double(other.size());
  // The Dvoretzky-Kiefer-Wolfowitz bound, with the factor e that lets each element have a
  // distribution of its own.
  Gap gap{0, std::sqrt(std::log(2 * std::numbers::e / kFalseAlarms) * (n + m) / (2 * n * m))};
  auto mine = values_.begin();
  auto theirs = other.values_.begin();
  while (mine != values_.end() && theirs != other.values_.end()) {
    const double value = std::min(*mine, *theirs);
    while (mine != values_.end() && *mine == value) ++mine;
    while (theirs != other.values_.end() && *theirs == value) ++theirs;
    const double share = double(mine - values_.begin()) / n;
    const double other_share = double(theirs - other.values_.begin()) / m;
    if (std::fabs(share - other_share) > gap.distance) {
      gap = {std::fabs(share - other_share), gap.limit, value, share, other_share};
    }
  }
  return gap;
}

}  // namespace opdiff
