#include "compare/distribution.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "tensor/access.h"

namespace opdiff {
namespace {

constexpr double kFalseAlarms = 1e-7;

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
  std::sort(values_.begin(), values_.end());
  std::sort(other.values_.begin(), other.values_.end());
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
