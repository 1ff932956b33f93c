// The inputs of an element-wise call: which there are, and whether a sweep can try them all.
#pragma once

#include <span>

#include "case/case.h"

namespace opdiff {

bool is_sweepable(DType dtype);

// The values of a real operand, or of one part of a complex one, numbered in ascending order.
// Zero has the number 0, and a negative zero -1. NaNs lie beyond the infinities.
struct NumberLine {
  struct Stretch {
    int64_t low;
    int64_t high;  // included
  };

  // A range's ends are rounded to the dtype, so that a printed value names itself.
  NumberLine(DType type, const std::optional<std::array<double, 2>>& range);

  // Of the nearest value, which may be outside `all`.
  int64_t place_of(double value) const;
  double value_at(int64_t place) const;
  uint64_t bits_at(int64_t place) const;
  // Those of the finite values in `all`, ascending.
  std::vector<Stretch> binades() const;
  // A binade has two to this power of values.
  int digits() const;

  DType dtype;
  Stretch all;
};

// One input: a place on each line.
inline constexpr size_t kMostLines = 8;
using SweepPoint = std::array<int64_t, kMostLines>;

class InputSpace {
 public:
  InputSpace(const Case& call, bool all_pairs);

  // Why the call's tensors cannot be swept, or nothing.
  const std::string& obstacle() const { return obstacle_; }
  const std::vector<NumberLine>& lines() const { return lines_; }

  bool is_exhaustive() const { return count_ > 0; }
  // Of an exhaustive sweep. The last operand counts fastest, through ascending bit patterns.
  int64_t count() const { return count_; }
  std::vector<Tensor> operands(int64_t first, int64_t count) const;
  std::vector<Tensor> operands(std::span<const SweepPoint> points) const;

  // A worker takes one at a time. A search is one part.
  int64_t parts() const;
  static constexpr int64_t kPartInputs = 1 << 24;

 private:
  std::vector<DType> dtypes_;
  std::vector<NumberLine> lines_;
  std::string obstacle_;
  int64_t count_ = 0;
};

// Writes `count` numbers of `bytes` each: `first`, `first + step` and so on.
void write_patterns(uint64_t first, uint64_t step, int64_t count, int bytes, std::byte* to);

}  // namespace opdiff
