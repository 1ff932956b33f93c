#include <cmath>
#include <numeric>

#include "support.h"
#include "tensor/minifloat.h"

namespace opdiff {
namespace {

constexpr std::array kSignedMinifloats = {DType::float16, DType::bfloat16, DType::float8_e4m3fn,
                                          DType::float8_e5m2};

// The textbook definition, without the library's tables.
double value_of_pattern(DType dtype, int bits) {
  const int width = 8 * size_of(dtype);
  const int fraction_bits = -std::ilogb(info(dtype).epsilon);
  const int top = (1 << (width - 1 - fraction_bits)) - 1;
  const int exponent = bits >> fraction_bits & top;
  const double fraction = std::ldexp(bits & ((1 << fraction_bits) - 1), -fraction_bits);
  const double sign = bits >> (width - 1) ? -1 : 1;
  if (exponent == top && dtype != DType::float8_e4m3fn) return fraction == 0 ? sign / 0.0 : NAN;
  if (exponent == top && fraction == 0.875) return NAN;
  if (exponent == 0) return sign * std::ldexp(fraction, 1 - top / 2);
  return sign * std::ldexp(1 + fraction, exponent - top / 2);
}

TEST(Minifloat, EveryPatternDecodesAndEncodes) {
  for (const DType dtype : kSignedMinifloats) {
    SCOPED_TRACE(info(dtype).name);
    const float* values = minifloat_values(dtype);
    for (int bits = 0; bits < 1 << 8 * size_of(dtype); ++bits) {
      const double value = value_of_pattern(dtype, bits);
      if (std::isnan(value)) {
        ASSERT_TRUE(std::isnan(values[bits])) << bits;
        ASSERT_TRUE(std::isnan(values[encode_minifloat(dtype, values[bits])])) << bits;
      } else {
        ASSERT_EQ(values[bits], value) << bits;
        ASSERT_EQ(std::signbit(values[bits]), std::signbit(value)) << bits;
        ASSERT_EQ(encode_minifloat(dtype, value), bits);
      }
    }
  }
}

TEST(Minifloat, RoundsToNearestAndTiesToEven) {
  for (const DType dtype : kSignedMinifloats) {
    SCOPED_TRACE(info(dtype).name);
    const float* values = minifloat_values(dtype);
    for (int bits = 0; values[bits] < info(dtype).highest; ++bits) {
      const double middle = (double{values[bits]} + values[bits + 1]) / 2;
      ASSERT_EQ(encode_minifloat(dtype, std::nextafter(middle, 0)), bits);
      ASSERT_EQ(encode_minifloat(dtype, middle), bits + bits % 2);
      ASSERT_EQ(encode_minifloat(dtype, std::nextafter(middle, 1e300)), bits + 1);
    }
  }
}

TEST(Minifloat, Overflow) {
  EXPECT_EQ(round_to(DType::float16, 65519.9), 65504);
  EXPECT_EQ(round_to(DType::float16, 65520), INFINITY);
  EXPECT_EQ(round_to(DType::bfloat16, -1e300), -INFINITY);
  EXPECT_EQ(round_to(DType::float8_e4m3fn, 464), 448);
  EXPECT_TRUE(std::isnan(round_to(DType::float8_e4m3fn, 465)));
}

TEST(Minifloat, BareExponents) {
  const float* values = minifloat_values(DType::float8_e8m0fnu);
  for (int bits = 0; bits < 255; ++bits) {
    ASSERT_EQ(values[bits], std::ldexp(1.0, bits - 127));
    ASSERT_EQ(encode_minifloat(DType::float8_e8m0fnu, values[bits]), bits);
  }
  EXPECT_TRUE(std::isnan(values[255]));
  EXPECT_EQ(encode_minifloat(DType::float8_e8m0fnu, NAN), 255);
}

TEST(Tensor, EveryDTypeHoldsItsLimits) {
  for (const DType dtype : all_dtypes()) {
    EXPECT_EQ(dtype_named(info(dtype).name), dtype);
    EXPECT_EQ(round_to(dtype, info(dtype).lowest), info(dtype).lowest) << info(dtype).name;
    EXPECT_EQ(round_to(dtype, info(dtype).highest), info(dtype).highest) << info(dtype).name;
  }
}

TEST(Tensor, IntegersSaturate) {
  EXPECT_EQ(to_numbers(vector_of(DType::int8, {-1e9, -1.9, NAN, 300})),
            (std::vector<double>{-128, -1, 0, 127}));
}

TEST(Tensor, ViewsAreReadInRowMajorOrder) {
  std::vector<double> counting(6000);
  std::iota(counting.begin(), counting.end(), 0);
  const Tensor base = vector_of(DType::int32, counting);
  const Shape shape = {5, 1, 20, 30};
  for (const Shape& strides : {Shape{600, 7, 30, 1}, Shape{1, 0, 5, 100}, Shape{-600, 0, -30, -1},
                               Shape{0, 0, 0, 2}, Shape{40, 1, -1, 0}}) {
    std::vector<double> expected(3000);
    for (int64_t i = 0; i < 3000; ++i) {
      const int64_t offset = i / 600 * strides[0] + i / 30 % 20 * strides[2] + i % 30 * strides[3];
      expected[i] = 3000 + offset;
    }
    EXPECT_EQ(to_numbers(view_of(base, shape, strides, 3000)), expected) << shape_text(strides);
  }
}

TEST(Tensor, WritesGoThroughStrides) {
  const Tensor base = zeros(DType::float32, {7});
  copy_into(vector_of(DType::int8, {1, 2, 3, 4}), view_of(base, {2, 2}, {-1, 4}, 2));
  EXPECT_EQ(to_numbers(base), (std::vector<double>{0, 3, 1, 0, 0, 4, 2}));
}

TEST(Tensor, ElementText) {
  EXPECT_EQ(element_text(vector_of(DType::float32, {0.1}), 0), "0.1");
  EXPECT_EQ(element_text(vector_of(DType::complex64, {1, -2}), 0), "(1-2j)");
  EXPECT_EQ(element_text(vector_of(DType::boolean, {1}), 0), "True");
  EXPECT_EQ(element_text(vector_of(DType::int64, {1e30}), 0), "9223372036854775807");
}

TEST(Tensor, AByteCountThatWrapsIsNotAllocated) {
  EXPECT_THROW(allocate(DType::complex128, {int64_t{1} << 60}), std::bad_alloc);
}

}  // namespace
}  // namespace opdiff
