#include <gtest/gtest.h>

#include <bit>
#include <cfloat>
#include <cmath>

#include "compare/screen_kernels.h"
#include "tensor/access.h"
#include "ulp/meter.h"
#include "ulp_functions.h"

namespace opdiff {
namespace {

using FloatKernel = std::function<float(float)>;

struct MeteredRun {
  NamedFunction function;
  FloatKernel subject;
  float from;
  int64_t count = 4096;
  bool backward = false;
  bool screened = true;
  int64_t asked = 0;

  UlpTally tally() {
    const auto counting = [&](std::span<const Tensor> operands, bool slopes) {
      asked += operands[0].size();
      ExactAnswer answer = function(operands, slopes);
      if (!screened) answer.trace = nullptr;
      return answer;
    };
    UlpMeter meter(counting, {DType::float32});
    EXPECT_EQ(meter.is_screened(), screened);
    const Tensor x = allocate(DType::float32, {count}), y = allocate(DType::float32, {count});
    for (uint32_t i = 0; i < count; ++i) {
      const auto input = std::bit_cast<float>(std::bit_cast<uint32_t>(from) + i);
      reinterpret_cast<float*>(x.data)[i] = input;
      reinterpret_cast<float*>(y.data)[i] = subject(input);
    }
    backward ? meter.add_gradients({&x, 1}, 0, y) : meter.add_values({&x, 1}, y);
    return backward ? meter.take_backward() : meter.take_forward();
  }
};

float floats_on(float x, int steps) {
  return std::bit_cast<float>(std::bit_cast<int32_t>(x) + steps);
}

UlpTally tally_at(NamedFunction function, DType dtype, const std::vector<double>& inputs,
                  const std::vector<double>& results, bool backward = false) {
  function.dtypes = {dtype};
  UlpMeter meter(function, {dtype});
  const Shape shape = {std::ssize(inputs) / parts_of(dtype)};
  const Tensor x = from_numbers(dtype, shape, inputs), y = from_numbers(dtype, shape, results);
  backward ? meter.add_gradients({&x, 1}, 0, y) : meter.add_values({&x, 1}, y);
  return backward ? meter.take_backward() : meter.take_forward();
}

void expect_same_bin(const UlpBin& found, const UlpBin& expected) {
  EXPECT_EQ(found.count, expected.count);
  EXPECT_EQ(found.rounded, expected.rounded);
  EXPECT_EQ(found.worst.error, expected.worst.error);
  EXPECT_NEAR(found.sum, expected.sum, 1e-6 * (expected.sum + static_cast<double>(expected.count)));
}

TEST(UlpMeter, ScreensToWhatTheReferenceAloneFinds) {
  const FloatKernel naive_gelu = [](float x) { return x * (1 + std::erf(x * 0.70710678F)) / 2; };
  const FloatKernel tanh_slope = [](float x) { return 1 - std::tanh(x) * std::tanh(x); };
  const FloatKernel exp = [](float x) { return std::exp2(x * 1.442695F); };
  const std::vector<MeteredRun> runs = {
      {{"exp"}, exp, 88.71F},
      {{"exp"}, exp, -87.33F},
      {{"exp"}, exp, -103.96F},
      {{"exp"}, exp, floats_on(INFINITY, -1024)},
      {{"exp"}, [](float) { return 1 - 0x1p-24F; }, -1e-20F},
      {{"log"}, [](float x) { return std::log2(x) * 0.69314718F; }, floats_on(1, -2000)},
      {{"log"}, [](float x) { return std::log(x); }, -0.0F},
      {{"sin"}, [](float x) { return std::sin(x); }, 1e30F},
      {{"sin"}, [](float x) { return x; }, 1e-6F},
      {{"cos"}, [](float x) { return -std::sin(x); }, 1e5F, 4096, true},
      {{"tan"}, [](float x) { return std::sin(x) / std::cos(x); }, 1.5707F},
      {{"sqrt"}, [](float x) { return std::sqrt(x); }, 0},
      {{"gelu", {}, "none"}, naive_gelu, -5.5F},
      {{"tanh"}, tanh_slope, 9.009F, 4096, true},
      {{"mul", {1.5}}, [](float x) { return x * 1.5F; }, 1.3332F},
      {{"mul", {0.1}}, [](float x) { return x * 0.1F; }, 7},
      {{"floor"}, [](float x) { return std::floor(x); }, 65535.0F}};
  for (MeteredRun run : runs) {
    SCOPED_TRACE(run.function.name + " from " + std::to_string(run.from));
    const UlpTally found = run.tally();
    EXPECT_LT(run.asked, run.count / 4);
    run.screened = false;
    const UlpTally expected = run.tally();
    EXPECT_EQ(found.overruled, 0);
    ASSERT_EQ(found.binades.size(), expected.binades.size());
    for (const auto& [key, bin] : expected.binades) expect_same_bin(found.binades.at(key), bin);
    ASSERT_EQ(found.apart.size(), expected.apart.size());
    for (const auto& [kind, bin] : expected.apart) expect_same_bin(found.apart.at(kind), bin);
    ASSERT_EQ(found.worst.size(), expected.worst.size());
    for (size_t i = 0; i < found.worst.size(); ++i) {
      EXPECT_EQ(found.worst[i].error, expected.worst[i].error);
    }
  }
}

TEST(UlpMeter, FindsOneFaultAmongTiesWithoutAskingAboutThem) {
  const std::vector<MeteredRun> runs = {
      {{"mul", {1.5}}, [](float x) { return x * 1.5F; }, 1},
      {{"mul", {0.1}}, [](float x) { return static_cast<float>(x * 0.1); }, 1},
      {{"tanh"}, [](float) { return 1.0F; }, 60},
      {{"sin"}, [](float x) { return x; }, 1e-9F},
      {{"exp"}, [](float) { return 1.0F; }, -1e-30F, 0, true}};
  for (MeteredRun run : runs) {
    SCOPED_TRACE(run.function.name);
    run.count = 1 << 18;
    const float planted = floats_on(run.from, 200'001);
    run.subject = [planted, right = run.subject](float x) {
      return floats_on(right(x), x == planted ? 3 : 0);
    };
    const UlpTally tally = run.tally();
    EXPECT_EQ(tally.worst[0].at, std::vector<double>{planted});
    EXPECT_GE(tally.worst[0].error, 2.5);
    EXPECT_LE(tally.worst[1].error, 0.5);
    EXPECT_EQ(tally.measured().rounded, run.count - 1);
    EXPECT_LT(run.asked, 2000);
  }
}

TEST(UlpMeter, GivesTheSameBitsWithEveryInstructionSet) {
  for (MeteredRun run : {MeteredRun{{"erf"}, [](float x) { return std::erf(x); }, 0.999F, 1 << 15},
                         MeteredRun{{"sin"}, [](float x) { return std::sin(x); }, 1e9F}}) {
    const Json usual = tally_json(run.tally());
    for (const int64_t target : simd_targets()) {
      force_simd_target(target);
      EXPECT_EQ(tally_json(run.tally()), usual) << simd_target();
    }
    force_simd_target(0);
  }
}

TEST(UlpMeter, TakesTheUlpAtTheExactValue) {
  // e^x is just below 1, and rounds to it.
  EXPECT_NEAR(tally_at({"exp"}, DType::float32, {-0x1p-26}, {1}).worst[0].error, 0.25, 1e-8);
  EXPECT_NEAR(tally_at({"exp"}, DType::float64, {-0x1p-55}, {1}).worst[0].error, 0.25, 1e-16);
  EXPECT_EQ(tally_at({"neg"}, DType::float16, {2}, {-2 + 0x1p-10}).worst[0].error, 0.5);
  EXPECT_EQ(tally_at({"neg"}, DType::complex64, {0, 1}, {0x1p-22, -1}).worst[0].error, 2);
}

TEST(UlpMeter, CountsApartWhatHasNoOrdinaryError) {
  struct Row {
    const char* name;
    double x;
    double result;
    UlpKind kind;
  };
  using enum UlpKind;
  const Row rows[] = {{"exp", -200, 0, zero},
                      {"exp", -100, 0x1p-145, subnormal},
                      {"exp", 1e-40, 1, subnormal},
                      {"exp", -103.5, 0, subnormal},
                      {"exp", -100, 0, flushed},
                      {"sqrt", 1e-40, 0, flushed},
                      {"tanh", INFINITY, 1, limit},
                      {"exp", 100, INFINITY, non_finite},
                      {"log", -1, NAN, non_finite},
                      {"cosh", 89, INFINITY, early_overflow},
                      {"exp", 1, NAN, wrong_nan},
                      {"exp", 100, NAN, wrong_nan},
                      {"log", 1e-40, -INFINITY, wrong_infinity},
                      {"log", 0, INFINITY, wrong_infinity},
                      {"log", -1, 0, missed_nan},
                      {"exp", 100, FLT_MAX, missed_infinity}};
  for (const auto& [name, x, result, kind] : rows) {
    const UlpTally tally = tally_at({name}, DType::float32, {x}, {result});
    EXPECT_TRUE(tally.apart.contains(kind)) << name << " of " << x << ": " << tally_json(tally);
    EXPECT_TRUE(tally_json(tally).at("max").is_null());
  }
  EXPECT_EQ(tally_at({"relu"}, DType::float32, {-1}, {1}).measured().worst.error, 0x1p149);
}

TEST(UlpMeter, LeavesGradientsAtKinksAndPolesUndefined) {
  for (const DType dtype : {DType::float16, DType::float32, DType::float64}) {
    const auto undefined = [&](const NamedFunction& function, double x, double gradient) {
      return tally_at(function, dtype, {x}, {gradient}, true).apart.contains(UlpKind::undefined);
    };
    EXPECT_TRUE(undefined({"relu"}, 0, 1));
    EXPECT_TRUE(undefined({"clamp", {-1, 2}}, 2, 0.5));
    EXPECT_TRUE(undefined({"sqrt"}, 0, 0));
    EXPECT_TRUE(undefined({"log"}, -1, -1));
    EXPECT_FALSE(undefined({"relu"}, 0, 7));
    EXPECT_FALSE(undefined({"tanh"}, 0, 0.5));
    EXPECT_FALSE(undefined({"square"}, 0, 0.5));
  }
}

TEST(UlpTally, MergesThroughJsonIntoThatOfTheWhole) {
  MeteredRun whole{{"exp"}, [](float x) { return x > 88.72F ? NAN : std::exp(x); }, 88.7F};
  MeteredRun first = whole, second = whole;
  first.count = 1000;
  second.count -= 1000;
  second.from = floats_on(whole.from, 1000);
  UlpTally merged;
  for (const UlpTally& part : {first.tally(), second.tally()}) {
    const std::string text = to_text(tally_json(part));
    EXPECT_EQ(to_text(tally_json(tally_from(parse_json(text)))), text);
    merged.merge(tally_from(parse_json(text)));
  }
  const UlpTally expected = whole.tally();
  expect_same_bin(merged.measured(), expected.measured());
  EXPECT_EQ(tally_json(merged).at("worst"), tally_json(expected).at("worst"));
  EXPECT_EQ(tally_json(merged).at("apart"), tally_json(expected).at("apart"));
  EXPECT_EQ(tally_json(merged).at("apart").at("wrong_nan").at("result").at(0), "nan");
}

}  // namespace
}  // namespace opdiff
