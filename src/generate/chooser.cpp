#include "generate/chooser.h"

#include <algorithm>
#include <numeric>

#include "generate/term.h"

namespace opdiff {
namespace {

// A choice is combined with so many of those just before it.
constexpr size_t kPairReach = 24;
constexpr size_t kTripleReach = 8;
constexpr int64_t kMostListed = 12;

// Calls visit(hash, size) for the sets that `option` forms with `earlier` choices. The hash is a
// sum, because the order in which a line makes its choices varies.
template <class Visit>
void for_each_combination(std::span<const uint64_t> earlier, uint64_t option, const Visit& visit) {
  visit(option, 0);
  for (const uint64_t other : earlier.last(std::min(earlier.size(), kPairReach)))
    visit(option + other, 1);
  const auto near = earlier.last(std::min(earlier.size(), kTripleReach));
  for (size_t i = 0; i < near.size(); ++i) {
    for (size_t j = 0; j < i; ++j) visit(option + near[i] + near[j], 2);
  }
}

}  // namespace

uint64_t stirred(uint64_t a, uint64_t b) {
  // SplitMix64.
  uint64_t z = a + (b + 1) * 0x9e3779b97f4a7c15;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return z ^ (z >> 31);
}

int64_t Chooser::below(int64_t count) {
  if (count <= 0) throw Misdraw();
  return static_cast<int64_t>(stirred(key_, draws_++) % count);
}

size_t Chooser::weighted(std::span<const int> weights) {
  int64_t left = below(std::accumulate(weights.begin(), weights.end(), int64_t{0}));
  size_t option = 0;
  while (left >= weights[option]) left -= weights[option++];
  return option;
}

int Chooser::novelty(uint64_t option) const {
  std::array<int, 3> fresh{};
  std::array<int, 3> all{};
  for_each_combination(picked_, option, [&](uint64_t hash, int size) {
    ++all[size];
    fresh[size] += !memory_->has(hash);
  });
  constexpr std::array kWorth = {200, 24, 3};
  int score = 1;
  for (size_t size = 0; size < 3; ++size) {
    if (fresh[size] > 0) score += kWorth[size] + kWorth[size] * fresh[size] / all[size];
  }
  return score;
}

size_t Chooser::pick(uint64_t site, std::span<const int> weights) {
  if (memory_ == nullptr) return weighted(weights);
  std::vector<int> leaning(weights.begin(), weights.end());
  for (size_t option = 0; option < leaning.size(); ++option) {
    if (leaning[option] > 0) leaning[option] *= novelty(stirred(site, option));
  }
  const size_t option = weighted(leaning);
  if (std::ranges::count(picked_, stirred(site, option)) == 0)
    picked_.push_back(stirred(site, option));
  return option;
}

size_t Chooser::pick_evenly(uint64_t site, size_t count) {
  return count == 1 ? 0 : pick(site, std::vector<int>(count, 1));
}

int64_t Chooser::between(uint64_t site, int64_t low, int64_t high) {
  int64_t width = 0;
  if (low > high || __builtin_sub_overflow(high, low, &width)) throw Misdraw();
  if (width < kMostListed) return low + static_cast<int64_t>(pick_evenly(site, width + 1));
  const size_t part = pick(stirred(site, kMostListed), {1, 1, 4});
  return part == 0 ? low : part == 1 ? high : low + 1 + below(width - 1);
}

void Chooser::remember(ChoiceMemory& memory) const {
  for (size_t i = 0; i < picked_.size(); ++i) {
    for_each_combination(std::span(picked_).first(i), picked_[i],
                         [&](uint64_t hash, int) { memory.add(hash); });
  }
}

}  // namespace opdiff
