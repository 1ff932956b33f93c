#include "inputs/fill.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/hash.h"
#include "inputs/input.h"
#include "support.h"

namespace opdiff {
namespace {

constexpr Key kKey = 0x0123456789abcdef;

std::vector<double> draw(DType dtype, const Recipe& recipe, int64_t count = 2100) {
  return to_numbers(random_tensor(dtype, {count}, recipe, kKey));
}

// Number `index` of a stream in [-1, 1] or [-100, 100], without vectors.
double scalar_draw(DType part, uint64_t index) {
  const uint32_t word = random_word(kKey, index);
  if (!is_inexact(part)) {
    const double low = std::max(-100.0, info(part).lowest);
    return low + std::floor((std::min(100.0, info(part).highest) - low + 1) * word * 0x1p-32);
  }
  if (part != DType::float64) return round_to(part, float(int32_t(word)) * 0x1p-31F);
  return (int32_t(word) + int32_t(random_word(kKey ^ kSecondWord, index)) * 0x1p-32) * 0x1p-31;
}

TEST(Fill, MatchesTheScalarOracleAndStaysInItsBuffer) {
  on_every_target([] {
    for (const DType dtype : all_dtypes()) {
      if (dtype == DType::float8_e8m0fnu) continue;
      for (const int64_t first : {int64_t{0}, kBlock - 3, (int64_t{1} << 32) - 7}) {
        std::vector<double> expected(size_t{70} * parts_of(dtype));
        for (size_t i = 0; i < expected.size(); ++i) {
          expected[i] = scalar_draw(info(dtype).part, first * parts_of(dtype) + i);
        }
        const Tensor whole = vector_of(dtype, expected);
        for (int64_t count = 0; count <= 70; ++count) {
          const Tensor out = zeros(dtype, {71});
          fill_range(dtype, default_recipe(dtype), kKey, first, count, out.data);
          std::string wanted(bytes_of(whole).substr(0, count * size_of(dtype)));
          wanted.resize(bytes_of(out).size());
          ASSERT_EQ(bytes_of(out), wanted) << info(dtype).name << ' ' << first << '+' << count;
        }
      }
    }
  });
}

TEST(Fill, SmallFloatsAreTheFloat32ValuesRounded) {
  on_every_target([] {
    for (const DType dtype :
         {DType::float16, DType::bfloat16, DType::float8_e4m3fn, DType::float8_e5m2}) {
      for (const double high : {2 * info(dtype).smallest_normal, info(dtype).highest}) {
        const Tensor wide = random_tensor(DType::float32, {3000}, {-high, high}, kKey);
        EXPECT_EQ(draw(dtype, {-high, high}, 3000), to_numbers(convert(wide, dtype)))
            << info(dtype).name << ' ' << high;
      }
    }
  });
}

TEST(Fill, IsTheSameOnEveryTargetAndWithinRange) {
  for (const DType dtype : all_dtypes()) {
    for (const Recipe& recipe : {default_recipe(dtype), Recipe{1e-9, 1}, Recipe{0.49, 1.999},
                                 Recipe{-1e-50, 1}, Recipe{1, 3, true}, Recipe{-INFINITY, INFINITY},
                                 Recipe{0, 15, false, true}, Recipe{1, 1e6, false, true}}) {
      SCOPED_TRACE(testing::Message()
                   << info(dtype).name << " in " << recipe.low << ' ' << recipe.high);
      const Tensor usual = random_tensor(dtype, {1100}, recipe, kKey);
      on_every_target([&] {
        EXPECT_TRUE(bytes_of(random_tensor(dtype, {1100}, recipe, kKey)) == bytes_of(usual));
      });
      for (const double number : to_numbers(usual)) {
        const double size = recipe.either_sign ? std::fabs(number) : number;
        ASSERT_TRUE(std::isfinite(size) && size >= recipe.low && size <= recipe.high) << number;
        ASSERT_TRUE(!recipe.whole || number == std::floor(number)) << number;
      }
    }
  }
}

TEST(Fill, IsTheSameOnAnyNumberOfThreads) {
  for (const DType dtype : {DType::int8, DType::complex64}) {
    const auto fill = [&] { return random_tensor(dtype, {kThreaded}, {}, kKey); };
    EXPECT_TRUE(bytes_of(with_threads(3, fill)) == bytes_of(fill()));
  }
}

TEST(Fill, BooleansAreMixed) {
  const std::vector<double> values = draw(DType::boolean, default_recipe(DType::boolean), 2000);
  EXPECT_NEAR(std::count(values.begin(), values.end(), 1), 1000, 100);
}

TEST(Fill, ComplexNumbersHaveImaginaryPartsOfTheirOwn) {
  for (const DType dtype : {DType::complex32, DType::complex64, DType::complex128}) {
    const std::vector<double> parts = draw(dtype, {}, 2000);
    double squares = 0;
    double products = 0;
    for (size_t i = 0; i < parts.size(); i += 2) {
      squares += parts[i + 1] * parts[i + 1];
      products += parts[i] * parts[i + 1];
    }
    EXPECT_NEAR(squares / 2000, 1.0 / 3, 0.03);
    EXPECT_NEAR(products / 2000, 0, 0.03);
  }
}

TEST(Fill, ReachesBothEndsAndBothSigns) {
  for (const DType dtype : {DType::int8, DType::int64, DType::float16}) {
    const std::vector<double> values = draw(dtype, {1, 2, true, true});
    EXPECT_EQ(std::set(values.begin(), values.end()), (std::set<double>{-2, -1, 1, 2}));
  }
  for (const DType dtype : {DType::bfloat16, DType::float32, DType::float64}) {
    const std::vector<double> values = draw(dtype, {1, 2, true}, 2000);
    EXPECT_NEAR(std::count_if(values.begin(), values.end(), [](double x) { return x < 0; }), 1000,
                100);
  }
}

// Stored runs and reproducers rely on these. If one fails, fix the code, never the number.
TEST(Fill, ValuesNeverChangeBetweenReleases) {
  EXPECT_EQ(hash_bytes(""), 0x2d06800538d394c2U);
  EXPECT_EQ(derive_key(1, "input", 2), 2869606544246332011U);
  EXPECT_NEAR(draw(DType::float32, {}, 2)[1], 0.356215, 1e-6);
  EXPECT_EQ(draw(DType::int64, {-100, 100}, 4), (std::vector<double>{-91, -65, 74, 13}));
  uint64_t hash = 0;
  for (const DType dtype : all_dtypes()) {
    for (const Recipe& recipe : {default_recipe(dtype), Recipe{0.1, 7, true}}) {
      hash = hash_bytes(bytes_of(random_tensor(dtype, {100}, recipe, kKey)), hash);
    }
  }
  EXPECT_EQ(hash, 18303116550924837643U);
}

TEST(Input, NoticesOneChangedElement) {
  for (const Shape& strides : {Shape{}, Shape{1, 50}}) {
    const Input input{{DType::float32, {40, 30}, strides}, {}, kKey};
    const Tensor tensor = input.make();
    EXPECT_TRUE(input.matches(tensor));
    EXPECT_FALSE(input.matches(view_of(tensor, {1200}, {1})));
    set_number(element_view(tensor, 1199), 0, 7);
    EXPECT_FALSE(input.matches(tensor));
    EXPECT_TRUE(input.matches(input.make()));
  }
}

TEST(Input, GivenValuesFollowTheStrides) {
  const Input input{{DType::int32, {3}, {2}}, {}, kKey, vector_of(DType::int32, {4, 5, 6})};
  EXPECT_EQ(input.make().strides, Shape{2});
  EXPECT_EQ(to_numbers(input.make()), (std::vector<double>{4, 5, 6}));
}

}  // namespace
}  // namespace opdiff
