#include "compare/distribution.h"

#include <cmath>
#include <numbers>

#include "inputs/fill.h"
#include "support.h"

namespace opdiff {
namespace {

Tensor normal_draws(int64_t count, double scale, Key key) {
  const std::vector<double> uniform =
      to_numbers(random_tensor(DType::float64, {2 * count}, {1e-12, 1}, key));
  std::vector<double> draws(count);
  for (int64_t i = 0; i < count; ++i) {
    draws[i] = scale * std::sqrt(-2 * std::log(uniform[2 * i])) *
               std::cos(2 * std::numbers::pi * uniform[2 * i + 1]);
  }
  return vector_of(DType::float32, draws);
}

bool alarms(const Tensor& first, const Tensor& second) {
  Sample one;
  Sample other;
  one.add(first);
  other.add(second);
  const Sample::Gap gap = one.gap_to(other);
  return gap.distance > gap.limit;
}

TEST(Distribution, SeesATenthMoreScale) {
  for (Key key = 0; key < 3; ++key) {
    const Tensor expected = normal_draws(50'000, 1, derive_key(key, "expected"));
    EXPECT_TRUE(alarms(normal_draws(50'000, 1.1, derive_key(key, "actual")), expected));
    EXPECT_FALSE(alarms(normal_draws(50'000, 1, derive_key(key, "actual")), expected));
  }
}

TEST(Distribution, TheGapOfLargeSamplesIsExact) {
  // Both signs, the last bits and an infinity, in a scrambled order.
  constexpr int kCount = 5003;
  for (const double centre : {0.0, 1.0, -1e300}) {
    const double step = centre == 0 ? 0.37 : std::fabs(centre) * 0x1p-52;
    std::vector<double> low = {INFINITY};
    std::vector<double> high = {INFINITY};
    for (int i = 0; i < kCount; ++i) {
      const int place = i * 1999 % kCount - kCount / 2;
      low.push_back(centre + place * step);
      high.push_back(centre + (place + 7) * step);
    }
    Sample one;
    Sample other;
    one.add(vector_of(DType::float64, low));
    other.add(vector_of(DType::float64, high));
    EXPECT_NEAR(one.gap_to(other).distance, 7.0 / (kCount + 1), 1e-12) << centre;
  }
}

TEST(Distribution, TheScreenPassesWhatIsPlainlyEqualAndNothingThatAlarms) {
  const auto screened = [](const Tensor& first, const Tensor& second) {
    Sample one;
    Sample other;
    one.add(first);
    other.add(second);
    return one.surely_agrees_with(other);
  };
  const Tensor expected = normal_draws(50'000, 1, 1);
  EXPECT_TRUE(screened(normal_draws(50'000, 1, 2), expected));
  int alarmed = 0;
  for (int step = 0; step < 16; ++step) {
    const Tensor actual = normal_draws(50'000, 1.04 + 0.005 * step, 3 + step);
    if (!alarms(actual, expected)) continue;
    ++alarmed;
    EXPECT_FALSE(screened(actual, expected)) << step;
  }
  EXPECT_GT(alarmed, 3);
  // All of these share one bin.
  const auto near = [](double low) {
    return random_tensor(DType::float64, {9000}, {low, low + 1e-4}, 1);
  };
  EXPECT_FALSE(screened(near(1), near(1.0001)));
}

TEST(Distribution, HalfTheExpectedDrawsMostlySufficeAndHideNoAlarm) {
  constexpr int kHalf = 300;
  int stops_on_equal = 0;
  int alarmed = 0;
  for (Key key = 0; key < 400; ++key) {
    // From equal distributions to a shift that always alarms.
    const double shift = key < 100 ? 0 : 0.1 + 0.0005 * double(key - 100);
    Sample actual;
    Sample expected;
    actual.add(
        random_tensor(DType::float64, {2 * kHalf}, {shift, 1 + shift}, derive_key(key, "a")));
    expected.add(random_tensor(DType::float64, {kHalf}, {0, 1}, derive_key(key, "first")));
    const bool stops = actual.will_agree_with(expected, 2 * kHalf);
    expected.add(random_tensor(DType::float64, {kHalf}, {0, 1}, derive_key(key, "second")));
    const Sample::Gap gap = actual.gap_to(expected);
    EXPECT_FALSE(stops && gap.distance > gap.limit) << key;
    stops_on_equal += shift == 0 && stops;
    alarmed += gap.distance > gap.limit;
  }
  EXPECT_GT(stops_on_equal, 80);
  EXPECT_GT(alarmed, 100);
  EXPECT_LT(alarmed, 250);
}

TEST(Distribution, EqualDistributionsRaiseNoAlarm) {
  for (const DType dtype : {DType::boolean, DType::int8, DType::bfloat16, DType::complex64}) {
    for (int64_t count = 1; count < 10'000; count *= 3) {
      EXPECT_FALSE(alarms(random_tensor(dtype, {count}, {}, derive_key(count, "one")),
                          random_tensor(dtype, {2 * count}, {}, derive_key(count, "other"))));
    }
  }
}

TEST(Distribution, SeesAMissingValueAndNaN) {
  const Tensor dice = random_tensor(DType::int32, {5000}, {1, 6}, 1);
  EXPECT_TRUE(alarms(random_tensor(DType::int32, {5000}, {1, 5}, 2), dice));
  EXPECT_TRUE(alarms(vector_of(DType::float32, std::vector<double>(100, NAN)), dice));
}

TEST(Distribution, ThinsALargeTensor) {
  Sample sample;
  sample.add(view_of(zeros(DType::float32, {1}), {int64_t{1} << 33}, {0}));
  EXPECT_GE(sample.size(), Sample::kWanted);
  EXPECT_LE(sample.size(), 2 * Sample::kWanted);
}

}  // namespace
}  // namespace opdiff
