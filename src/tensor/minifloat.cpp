#include "tensor/minifloat.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace opdiff {
namespace {

// float8_e8m0fnu is a bare exponent: no sign, no zero.
constexpr int kExponentOnlyBias = 127;
constexpr uint16_t kExponentOnlyNan = 255;

float decode(DType dtype, uint32_t bits) {
  if (dtype == DType::float8_e8m0fnu) {
    return bits == kExponentOnlyNan ? NAN : std::ldexp(1.0F, int(bits) - kExponentOnlyBias);
  }
  const MiniFloat format = minifloat(dtype);
  const int unit = 1 << format.mantissa_bits;
  const int code = bits & ((1 << format.sign_shift()) - 1);
  const int exponent = code / unit;
  const int mantissa = code % unit;
  double value = std::ldexp(exponent == 0 ? mantissa : mantissa + unit,
                            std::max(exponent, 1) - format.bias() - format.mantissa_bits);
  if (value > info(dtype).highest) value = format.has_infinity && mantissa == 0 ? INFINITY : NAN;
  return static_cast<float>(bits >> format.sign_shift() ? -value : value);
}

template <DType kDType>
const float* table() {
  static const std::vector<float> values = [] {
    std::vector<float> all(size_t{1} << (8 * size_of(kDType)));
    for (uint32_t bits = 0; bits < all.size(); ++bits) all[bits] = decode(kDType, bits);
    return all;
  }();
  return values.data();
}

}  // namespace

const float* minifloat_values(DType dtype) {
  if (dtype == DType::float16) return table<DType::float16>();
  if (dtype == DType::bfloat16) return table<DType::bfloat16>();
  if (dtype == DType::float8_e4m3fn) return table<DType::float8_e4m3fn>();
  return dtype == DType::float8_e5m2 ? table<DType::float8_e5m2>() : table<DType::float8_e8m0fnu>();
}

uint16_t encode_minifloat(DType dtype, double value) {
  const double magnitude = std::fabs(value);
  if (dtype == DType::float8_e8m0fnu) {
    if (!std::isfinite(value)) return kExponentOnlyNan;
    const int exponent = std::ilogb(std::clamp(magnitude, 0x1p-127, 0x1p128) * (4.0 / 3.0));
    return exponent + kExponentOnlyBias;
  }
  const MiniFloat format = minifloat(dtype);
  const int nan = (1 << format.sign_shift()) - 1;
  const int overflow = format.has_infinity ? nan + 1 - (1 << format.mantissa_bits) : nan;
  const int sign = std::signbit(value) ? 1 << format.sign_shift() : 0;
  if (std::isnan(value)) return sign | nan;
  if (magnitude > 2 * info(dtype).highest) return sign | overflow;
  const int exponent = std::ilogb(std::max(magnitude, info(dtype).smallest_normal));
  const auto steps = std::lrint(std::ldexp(magnitude, format.mantissa_bits - exponent));
  // `steps` holds the implicit bit, and a carry out of the mantissa lands in the exponent.
  const int code = ((exponent + format.bias() - 1) << format.mantissa_bits) + int(steps);
  return sign | std::min(code, overflow);
}

}  // namespace opdiff
