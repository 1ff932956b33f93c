#include "ulp/kinds.h"

#include <cmath>

#include "tensor/access.h"

namespace opdiff::screening {
namespace {

// Of a magnitude. A faint value is within two ulps of 0, so a result of 0 need not have been
// flushed.
enum Zone : int8_t { vanishing, faint, subnormal, normal, overflowing, no_number };

Zone zone_of(double x, DType dtype) {
  const DTypeInfo& format = info(dtype);
  const double size = std::abs(x), least = format.smallest_normal * format.epsilon;
  if (size >= format.smallest_normal) {
    const bool fits = size <= format.highest ||
                      (size < 1.5 * format.highest && std::isfinite(round_to(dtype, size)));
    return fits ? normal : overflowing;
  }
  return std::isnan(x)       ? no_number
         : 2 * size <= least ? vanishing
         : size < 2 * least  ? faint
                             : subnormal;
}

bool share_zone(double least, double most, DType dtype) {
  const Zone zone = zone_of(least, dtype);
  return zone == zone_of(most, dtype) && (zone == vanishing || (least < 0) == (most < 0));
}

}  // namespace

OperandsAre operand_is(double x, DType dtype) {
  if (!std::isfinite(x)) return OperandsAre::non_finite;
  return x != 0 && std::abs(x) < info(dtype).smallest_normal ? OperandsAre::subnormal
                                                             : OperandsAre::ordinary;
}

UlpKind KindRule::kind(OperandsAre operands, double value, double result) const {
  const Zone zone = zone_of(value, dtype);
  if (backward && (zone == no_number || operands == OperandsAre::non_finite)) {
    return UlpKind::undefined;
  }
  if (zone == no_number) return std::isnan(result) ? UlpKind::non_finite : UlpKind::missed_nan;
  if (zone == overflowing) {
    if (std::isfinite(result)) return UlpKind::missed_infinity;
    if (std::isinf(result))
      return result * value > 0 ? UlpKind::non_finite : UlpKind::wrong_infinity;
    // Some dtypes have no infinity.
    return std::isnan(round_to(dtype, value)) ? UlpKind::non_finite : UlpKind::wrong_nan;
  }
  if (std::isnan(result)) return UlpKind::wrong_nan;
  if (std::isinf(result)) {
    const bool is_large = result * value > 0 && value * value >= info(dtype).highest;
    return is_large ? UlpKind::early_overflow : UlpKind::wrong_infinity;
  }
  if (operands == OperandsAre::non_finite) return UlpKind::limit;
  if (zone == vanishing && result == 0) return UlpKind::zero;
  const bool is_large = zone == normal || (zone == vanishing && zone_of(result, dtype) == normal);
  if (is_large && operands == OperandsAre::ordinary) return UlpKind::measured;
  return result == 0 && zone != faint ? UlpKind::flushed : UlpKind::subnormal;
}

std::optional<UlpKind> KindRule::common_kind(OperandsAre operands, double least_value,
                                             double most_value, double least_result,
                                             double most_result) const {
  const UlpKind first = kind(operands, least_value, least_result);
  if (!share_zone(least_value, most_value, dtype)) return {};
  if (first != kind(operands, most_value, most_result)) return {};
  if (share_zone(least_result, most_result, dtype)) return first;
  // Only here are the results between sure to be of the same kind.
  const Zone zone = zone_of(least_value, dtype);
  const bool any_finite = first == UlpKind::measured && zone == normal;
  return any_finite || first == UlpKind::undefined ? std::optional(first) : std::nullopt;
}

}  // namespace opdiff::screening
