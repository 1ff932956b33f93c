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
constexpr double kHastyPasses = 1e-3;

// The Dvoretzky-Kiefer-Wolfowitz bound, with the factor e that lets each element have a
// distribution of its own. For two samples, `spread` is the sum of their sizes' reciprocals.
double gap_by_chance(double chance, double spread) {
  return std::sqrt(std::log(2 * std::numbers::e / chance) * spread / 2);
}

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

// The values that share their first 16 bits as floats.
struct Bin {
  std::array<int32_t, 2> counts = {};  // of each sample
  double value = 0;
  bool mixed = false;
};

// It rises with the number.
size_t bin_of(double number) {
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(number) + 0.0F);
  return (bits >> 31 != 0 ? ~bits : bits | 1U << 31) >> 16;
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

double Sample::limit_with(double draws) const {
  return gap_by_chance(kFalseAlarms, 1 / double(size()) + 1 / draws);
}

bool Sample::surely_agrees_with(const Sample& other) const {
  return is_surely_within(limit_with(double(other.size())), other);
}

bool Sample::will_agree_with(Sample& other, double planned) {
  // The gap can grow only by as much as the other's further draws move its own curve.
  const double move = gap_by_chance(kHastyPasses, 1 / double(other.size()) - 1 / planned);
  const double limit = limit_with(planned) - move;
  return is_surely_within(limit, other) || gap_to(other).distance <= limit;
}

bool Sample::is_surely_within(double limit, const Sample& other) const {
  constexpr size_t kBins = 1 << 16;
  // A few values sort faster than the bins are cleared.
  if (values_.size() < kBins / 16) return false;
  std::vector<Bin> bins(kBins);
  for (const size_t side : {0, 1}) {
    for (const double number : side == 0 ? values_ : other.values_) {
      Bin& bin = bins[bin_of(number)];
      bin.mixed |= bin.counts[0] + bin.counts[1] > 0 && bin.value != number;
      bin.value = number;
      ++bin.counts[side];
    }
  }
  // A little less, for the rounding of the sums.
  limit *= 1 - 1e-6;
  double lead = 0;  // of this sample's cumulative share
  for (const Bin& bin : bins) {
    const double mine = bin.counts[0] / double(size());
    const double theirs = bin.counts[1] / double(other.size());
    // Within a bin, either sample's values may all come first.
    if (bin.mixed && (lead + mine > limit || theirs - lead > limit)) return false;
    lead += mine - theirs;
    if (std::fabs(lead) > limit) return false;
  }
  return true;
}

Sample::Gap Sample::gap_to(Sample& other) {
  sort_numbers(values_);
  sort_numbers(other.values_);
  const auto n = double(size());
  const auto m = double(other.size());
  Gap gap{0, limit_with(m)};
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
