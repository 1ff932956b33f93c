#include "compare/ttk_standards.h"

#include <gtest/gtest.h>

#include "base/error.h"
#include "tensor/access.h"

namespace opdiff {
namespace {

using Numbers = std::vector<double>;
constexpr DType f16 = DType::float16;
constexpr DType f32 = DType::float32;
constexpr DType f64 = DType::float64;

Tensor tensor(DType dtype, const Numbers& numbers) {
  return from_numbers(dtype, {std::ssize(numbers) / parts_of(dtype)}, numbers);
}

// `size` times `usual`, of which the first `count` are `other`.
Numbers mostly(size_t size, double usual, size_t count = 0, double other = 0) {
  Numbers numbers(size, usual);
  std::fill_n(numbers.begin(), count, other);
  return numbers;
}

bool passes(Standard::Rule rule, DType dtype, const Numbers& a, const Numbers& g,
            const Overrides& limits = {}) {
  return grade(rule, limits, tensor(dtype, a), tensor(dtype, g)).passed;
}

TEST(MixTolerance, BoundsEachElementByTheDtypesRow) {
  constexpr auto rule = Standard::mix_tolerance;
  struct Example {
    DType dtype;
    double golden, inside, outside;
  };
  for (const auto& [dtype, golden, inside, outside] :
       std::vector<Example>{{f32, 1, 1 + 0x1p-10 + 0x1p-16, 1 + 0x1p-10 + 0x1p-16 + 0x1p-23},
                            {f64, 0, 0x1p-16, 0x1.01p-16},
                            {f16, 1, 1 + 0x1p-8, 1 + 0x1p-8 + 0x1p-10},
                            {DType::bfloat16, 1, 1 + 0x1p-5, 1 + 0x1p-5 + 0x1p-7},
                            {DType::float8_e4m3fn, 1, 1.25, 1.375},
                            {DType::float8_e5m2, 1, 1.5, 1.75}}) {
    EXPECT_TRUE(passes(rule, dtype, {inside}, {golden})) << info(dtype).name;
    EXPECT_FALSE(passes(rule, dtype, {outside}, {golden})) << info(dtype).name;
  }
}

TEST(MixTolerance, AllowsOnePercentUpToALimit) {
  constexpr auto rule = Standard::mix_tolerance;
  const Numbers ones = mostly(200, 1);
  EXPECT_EQ(grade(rule, {}, tensor(f32, mostly(200, 1, 2, 1.009)), tensor(f32, ones)).precision,
            "99.0%");
  EXPECT_TRUE(passes(rule, f32, mostly(200, 1, 2, 1.009), ones));
  EXPECT_FALSE(passes(rule, f32, mostly(200, 1, 3, 1.009), ones));
  EXPECT_TRUE(
      passes(rule, f32, mostly(200, 1, 3, 1.009), ones, {{"required_matched_ratio", 0.98}}));
  EXPECT_FALSE(passes(rule, f32, mostly(200, 1, 1, 1.011), ones));
  EXPECT_TRUE(passes(rule, f32, mostly(200, 1, 1, 1.011), ones, {{"max_abs_error_limit", 0.02}}));
  // At 2^20 a float32's ulp is 1/8, so the limit is 4, although rtol would allow 1024.
  EXPECT_TRUE(passes(rule, f32, {0x1p20 + 4}, {0x1p20}));
  EXPECT_FALSE(passes(rule, f32, {0x1p20 + 4.125}, {0x1p20}));
}

TEST(MixTolerance, PairsWhatIsNotFinite) {
  constexpr auto rule = Standard::mix_tolerance;
  EXPECT_TRUE(passes(rule, f32, {NAN, INFINITY, 1.0001}, {NAN, INFINITY, 1}));
  EXPECT_FALSE(passes(rule, f32, {INFINITY}, {-INFINITY}));
  EXPECT_FALSE(passes(rule, f32, mostly(1000, 1, 1, NAN), mostly(1000, 1)));
  EXPECT_TRUE(grade(rule, {}, tensor(f16, {INFINITY}), tensor(f32, {65520})).passed);
  EXPECT_FALSE(grade(rule, {}, tensor(f16, {INFINITY}), tensor(f32, {65519})).passed);
}

TEST(StatRelErr, BoundsTheMeanAndTheLargest) {
  constexpr auto rule = Standard::stat_rel_err;
  constexpr double t = 0x1p-13;
  EXPECT_TRUE(passes(rule, f32, {1 + 0.99 * t}, {1}));
  EXPECT_FALSE(passes(rule, f32, {1 + 1.01 * t}, {1}));
  EXPECT_TRUE(passes(rule, f32, {1 + 1.01 * t}, {1}, {{"threshold", 2 * t}}));
  EXPECT_TRUE(passes(rule, f32, mostly(100, 1, 1, 1 + 9.9 * t), mostly(100, 1)));
  EXPECT_FALSE(passes(rule, f32, mostly(100, 1, 1, 1 + 10.1 * t), mostly(100, 1)));
  EXPECT_FALSE(passes(rule, f32, {NAN, 1}, {1, 1}));
}

TEST(IsClose, AllowsAShare) {
  constexpr auto rule = Standard::isclose;
  EXPECT_TRUE(passes(rule, f32, {1.000099, NAN, 0.9e-8}, {1, NAN, 0}));
  EXPECT_FALSE(passes(rule, f32, {1.000101}, {1}));
  EXPECT_FALSE(passes(rule, f32, {1.1e-8}, {0}));
  EXPECT_TRUE(passes(rule, f32, mostly(10000, 1, 1, 5), mostly(10000, 1)));
  EXPECT_FALSE(passes(rule, f32, mostly(10000, 1, 2, 5), mostly(10000, 1)));
  EXPECT_TRUE(passes(rule, DType::complex64, {3, 4.0004}, {3, 4}));
  EXPECT_FALSE(passes(rule, DType::complex64, {3, 4.0006}, {3, 4}));
}

TEST(Cosine, BoundsTheAngle) {
  constexpr auto rule = Standard::cosine;
  EXPECT_TRUE(passes(rule, f32, {1, 0.142}, {5, 0}));
  EXPECT_FALSE(passes(rule, f32, {1, 0.143}, {5, 0}));
  EXPECT_TRUE(passes(rule, f64, {1e200, 0}, {1e200, 1}));
  EXPECT_TRUE(passes(rule, f32, {0}, {0}));
  EXPECT_FALSE(passes(rule, f32, {0}, {1}));
  EXPECT_FALSE(passes(rule, f32, {NAN, 1}, {1, 1}));
}

TEST(BinaryEqual, ComparesBits) {
  constexpr auto rule = Standard::binary_equal;
  EXPECT_TRUE(passes(rule, f32, {NAN, 1}, {-NAN, 1}));
  EXPECT_FALSE(passes(rule, f32, {0.0}, {-0.0}));
  EXPECT_TRUE(grade(rule, {}, tensor(DType::boolean, {1}), tensor(DType::int64, {1})).passed);
  EXPECT_FALSE(grade(rule, {}, tensor(DType::int8, {-1}), tensor(DType::uint8, {255})).passed);
  EXPECT_FALSE(grade(rule, {}, tensor(f32, {1}), tensor(f64, {1})).passed);
}

TEST(Requant, AllowsOneStep) {
  constexpr DType f8 = DType::float8_e4m3fn;
  EXPECT_TRUE(passes(Standard::requant, f8, {72, NAN}, {64, NAN}));
  EXPECT_FALSE(passes(Standard::requant, f8, {1.25}, {1}));
  EXPECT_TRUE(passes(Standard::requant, f8, mostly(1000, 1, 1, 4), mostly(1000, 1)));
  EXPECT_FALSE(passes(Standard::requant, f8, mostly(1000, 1, 2, 4), mostly(1000, 1)));
  EXPECT_TRUE(passes(Standard::requant, f32, {2}, {1}));
  EXPECT_FALSE(passes(Standard::requant, f32, {2.001}, {1}));
}

TEST(Quant, AllowsOneStep) {
  EXPECT_TRUE(passes(Standard::quant, DType::int8, {6, 4}, {5, 5}));
  EXPECT_FALSE(passes(Standard::quant, DType::int8, {7, 5}, {5, 5}));
  EXPECT_TRUE(passes(Standard::quant, DType::int8, {7, 5}, {5, 5}, {{"ptol", 0.5}}));
  EXPECT_EQ(why_not_applicable(Standard::quant, DType::int32), "quant does not take int32");
}

TEST(CrossCheck, ComparesErrorsWithTheThirdPartys) {
  const auto check = [](const Numbers& a, const Numbers& g, const Numbers& b) {
    const Tensor third = tensor(f32, b);
    return grade(Standard::cross_check, {}, tensor(f32, a), tensor(f64, g), &third).passed;
  };
  EXPECT_TRUE(check({1.0149}, {1}, {1.01}));
  EXPECT_FALSE(check({1.0151}, {1}, {1.01}));
  EXPECT_TRUE(check(mostly(100, 1, 1, 1.049), mostly(100, 1), mostly(100, 1.01)));
  EXPECT_FALSE(check(mostly(100, 1, 1, 1.051), mostly(100, 1), mostly(100, 1.01)));
  // An exact third party counts as being 2^-14 off.
  EXPECT_TRUE(check({1 + 1.49 * 0x1p-14}, {1}, {1}));
  EXPECT_FALSE(check({1 + 1.51 * 0x1p-14}, {1}, {1}));
  EXPECT_TRUE(check(mostly(9, 0, 2, 1e-6), mostly(9, 0), mostly(9, 0)));
  EXPECT_FALSE(check(mostly(9, 0, 3, 1e-6), mostly(9, 0), mostly(9, 0)));
  EXPECT_TRUE(check({INFINITY}, {1}, {INFINITY}));
  EXPECT_FALSE(check({NAN}, {1}, {INFINITY}));
}

TEST(Routing, TakesTheFirstMatch) {
  EXPECT_EQ(route(DType::int8, Standard::isclose, Standard::quant), Standard::quant);
  EXPECT_EQ(route(DType::int8, Standard::binary_equal, Standard::quant), Standard::binary_equal);
  EXPECT_EQ(route(DType::int32, Standard::isclose, {}), Standard::binary_equal);
  EXPECT_EQ(route(DType::float8_e8m0fnu, {}, {}), Standard::binary_equal);
  EXPECT_EQ(route(DType::complex64, Standard::cosine, {}), Standard::isclose);
  EXPECT_EQ(route(DType::complex64, {}, Standard::binary_equal), Standard::binary_equal);
  EXPECT_EQ(route(f16, Standard::cosine, Standard::isclose), Standard::cosine);
  EXPECT_EQ(route(f16, {}, Standard::isclose), Standard::isclose);
  EXPECT_EQ(route(f16, {}, {}), Standard::mix_tolerance);
  EXPECT_THROW(rule_named("nearly"), UserError);
}

}  // namespace
}  // namespace opdiff
