// Questions to the exact function about single inputs.
#pragma once

#include "ulp/exact_function.h"

namespace opdiff::screening {

inline constexpr size_t kMostOperandParts = 8;
// The operands in their order, with two numbers for a complex one.
using OperandParts = std::array<double, kMostOperandParts>;
using ExactNumber = std::array<exact::Quad, 2>;

struct ExactQuestion {
  OperandParts at = {};
  int operand = -1;  // whose derivative is wanted; -1 for the value
};

class ExactAsker {
 public:
  ExactAsker(ExactFunction function, std::vector<DType> dtypes);

  const std::vector<DType>& dtypes() const { return dtypes_; }
  // Of each number in OperandParts.
  const std::vector<DType>& part_dtypes() const { return part_dtypes_; }

  // All ask for values, or all for derivatives. A derivative is NaN unless it and the value are
  // finite.
  std::vector<ExactNumber> answers(std::span<const ExactQuestion> questions,
                                   Json* trace = nullptr) const;
  // How far the derivative jumps, from `slopes` at each input to its limit on either side. 0 where
  // it is continuous.
  std::vector<exact::Quad> jumps(std::span<const ExactQuestion> questions,
                                 std::span<const ExactNumber> slopes) const;

 private:
  ExactFunction function_;
  std::vector<DType> dtypes_;
  std::vector<DType> part_dtypes_;
  std::vector<size_t> first_parts_;
};

}  // namespace opdiff::screening
