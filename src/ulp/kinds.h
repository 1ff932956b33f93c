// Which kind a result is of, from where the operands, the exact value and the result lie.
#pragma once

#include <optional>

#include "tensor/dtype.h"
#include "ulp/tally.h"

namespace opdiff::screening {

// In ascending rank: a call's operands are as the highest of them.
enum class OperandsAre : uint8_t { ordinary, subnormal, non_finite };

OperandsAre operand_is(double x, DType dtype);

struct KindRule {
  DType dtype;  // of the results
  bool backward;

  UlpKind kind(OperandsAre operands, double value, double result) const;
  // If it is the same for all values and results between these.
  std::optional<UlpKind> common_kind(OperandsAre operands, double least_value, double most_value,
                                     double least_result, double most_result) const;
};

// Whether a result of this kind has an error in ulps.
constexpr bool has_error(UlpKind kind) {
  return kind == UlpKind::measured || kind == UlpKind::subnormal || kind == UlpKind::limit ||
         kind == UlpKind::flushed;
}

}  // namespace opdiff::screening
