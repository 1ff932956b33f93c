// The source of a line's choices. All of it is integer arithmetic, so every machine draws alike.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

namespace opdiff {

uint64_t stirred(uint64_t a, uint64_t b);

// Which choices, and which pairs and triples of them, an API's lines have made. It keeps a bit for
// each hash, so it may rarely take a new one for an old one.
class ChoiceMemory {
 public:
  bool has(uint64_t hash) const { return bits_[hash % kBits]; }
  void add(uint64_t hash) { bits_[hash % kBits] = true; }

 private:
  static constexpr size_t kBits = 1 << 18;
  std::vector<bool> bits_ = std::vector<bool>(kBits);
};

class Chooser {
 public:
  // With a memory, `pick` leans to what that lacks.
  Chooser(uint64_t key, const ChoiceMemory* memory) : key_(key), memory_(memory) {}

  // In [0, count), evenly, and not worth covering.
  int64_t below(int64_t count);
  size_t weighted(std::span<const int> weights);

  // One of the options at `site`, which are to be covered. One of weight 0 is never picked.
  size_t pick(uint64_t site, std::span<const int> weights);
  size_t pick(uint64_t site, std::initializer_list<int> weights) {
    return pick(site, std::span(weights.begin(), weights.size()));
  }
  size_t pick_evenly(uint64_t site, size_t count);
  // Each value of a short range; the ends and the inside of a long one.
  int64_t between(uint64_t site, int64_t low, int64_t high);

  // Once the line is kept.
  void remember(ChoiceMemory& memory) const;

 private:
  int novelty(uint64_t option) const;

  uint64_t key_;
  uint64_t draws_ = 0;
  const ChoiceMemory* memory_;
  std::vector<uint64_t> picked_;
};

}  // namespace opdiff
