#include "compare/screen.h"

#include <cmath>
#include <numeric>
#include <set>

#include "compare/errors.h"
#include "inputs/fill.h"
#include "support.h"
#include "tensor/minifloat.h"

namespace opdiff {
namespace {

constexpr std::array kKernelDTypes = {DType::float16, DType::bfloat16, DType::float32,
                                      DType::float64};
constexpr Bound kBound = {0.02, 0.02, 0};

Tensor noise(DType dtype, int64_t count, Key key = 1) {
  return random_tensor(dtype, {count}, {}, key);
}

TEST(Screen, TheSwitchReachesEveryTarget) {
  std::set<std::string_view> names;
  on_every_target([&] { names.insert(simd_target()); });
  EXPECT_FALSE(names.empty());
  EXPECT_EQ(names.size(), simd_targets().size());
}

TEST(Screen, ReadsEverySixteenBitPattern) {
  on_every_target([] {
    const uint16_t zero = 0;
    const auto* nothing = reinterpret_cast<const std::byte*>(&zero);
    for (const DType dtype : {DType::float16, DType::bfloat16}) {
      const float* values = minifloat_values(dtype);
      for (int bits = 0; bits < 1 << 16; ++bits) {
        const uint16_t pattern = bits;
        const auto* number = reinterpret_cast<const std::byte*>(&pattern);
        const BlockScreen block = screen_block(dtype, number, nothing, 1, 0);
        ASSERT_EQ(block.finite, std::isfinite(values[bits])) << info(dtype).name << ' ' << bits;
        ASSERT_TRUE(!block.finite || block.excess == std::fabs(values[bits])) << bits;
      }
    }
  });
}

TEST(Screen, EverySixteenBitPatternMatchesItselfAndNotItsNegative) {
  on_every_target([] {
    for (const DType dtype : {DType::float16, DType::bfloat16}) {
      const Tensor all = allocate(dtype, {1 << 16});
      std::iota(reinterpret_cast<uint16_t*>(all.data),
                reinterpret_cast<uint16_t*>(all.data) + all.size(), 0);
      EXPECT_TRUE(surely_within(all, all, {}));
      EXPECT_FALSE(
          surely_within(view_of(all, {1000}, {1}), view_of(all, {1000}, {1}, 1 << 15), kBound));
    }
  });
}

TEST(Screen, MatchesTheScalarOracleAtEveryLengthAndAlignment) {
  on_every_target([] {
    for (const DType dtype : kKernelDTypes) {
      const Tensor a = noise(dtype, 140, 1);
      const Tensor b = noise(dtype, 140, 2);
      const std::vector<double> as = to_numbers(a);
      const std::vector<double> bs = to_numbers(b);
      for (const int skip : {0, 1}) {
        double excess = 0;
        double squares = 0;
        for (int end = skip; end < 140; ++end) {
          const int offset = skip * size_of(dtype);
          const BlockScreen block =
              screen_block(dtype, a.data + offset, b.data + offset, end - skip, 0.25);
          ASSERT_TRUE(block.finite);
          ASSERT_NEAR(block.excess, excess, 1e-6) << info(dtype).name << ' ' << end;
          ASSERT_NEAR(block.squares, squares, 1e-5 * squares) << info(dtype).name << ' ' << end;
          excess = std::max(excess, std::fabs(as[end] - bs[end]) - 0.25 * std::fabs(bs[end]));
          squares += bs[end] * bs[end];
        }
      }
    }
  });
}

TEST(Screen, FindsOneErrorAtEachPosition) {
  on_every_target([] {
    for (const DType dtype : all_dtypes()) {
      if (!is_inexact(dtype)) continue;
      for (const int64_t count : {1, 67}) {
        const Tensor clean = noise(dtype, count);
        const Tensor faulty = noise(dtype, count);
        const std::vector<double> numbers = to_numbers(clean);
        for (int64_t at = 0; at < std::ssize(numbers); ++at) {
          for (const double wrong : {4.0, double{NAN}, -double{INFINITY}}) {
            set_number(faulty, at, wrong);
            ASSERT_FALSE(surely_within(faulty, clean, kBound) ||
                         surely_within(clean, faulty, kBound) || same_bits(faulty, clean))
                << info(dtype).name << ": " << wrong << " at " << at << " of " << count;
          }
          set_number(faulty, at, numbers[at]);
        }
        ASSERT_TRUE(surely_within(faulty, clean, kBound) && same_bits(faulty, clean));
      }
    }
  });
}

TEST(Screen, NonFiniteValuesPairOnlyWithTheirOwnKind) {
  on_every_target([] {
    for (const DType dtype : kKernelDTypes) {
      const std::array<double, 4> values = {NAN, INFINITY, -INFINITY, info(dtype).highest};
      for (size_t i = 0; i < values.size(); ++i) {
        for (size_t j = 0; j < values.size(); ++j) {
          EXPECT_EQ(surely_within(vector_of(dtype, {1, values[i]}),
                                  vector_of(dtype, {1, values[j]}), kBound),
                    i == j)
              << info(dtype).name << ": " << values[i] << " and " << values[j];
        }
      }
      EXPECT_FALSE(surely_within(vector_of(dtype, {NAN, 2}), vector_of(dtype, {NAN, 1}), kBound));
    }
  });
}

TEST(Screen, BoundsTheModulusOfAComplexError) {
  const Tensor zero = vector_of(DType::complex64, {0, 0});
  EXPECT_FALSE(surely_within(vector_of(DType::complex64, {0.8, 0.8}), zero, {0, 0, 1}));
  EXPECT_TRUE(surely_within(vector_of(DType::complex64, {0.4, 0.4}), zero, {0, 0, 1}));
}

TEST(Screen, TakesAnyStrides) {
  on_every_target([] {
    for (const DType dtype : {DType::float16, DType::float32, DType::complex128}) {
      const Tensor base = noise(dtype, 5000);
      for (const Shape& strides : {Shape{1, 35}, Shape{-31, -1}, Shape{0, 1}, Shape{64, -2}}) {
        SCOPED_TRACE(shape_text(strides));
        const Tensor view = view_of(base, {35, 31}, strides, 2000);
        const Tensor copy = convert(view, dtype);
        EXPECT_TRUE(surely_within(view, copy, {}) && same_bits(view, copy));
        for (const int64_t at : {int64_t{0}, kBlock - 1, kBlock, view.size() - 1}) {
          const int64_t last_part = (at + 1) * parts_of(dtype) - 1;
          set_number(copy, last_part, 4);
          EXPECT_FALSE(surely_within(view, copy, kBound) || surely_within(copy, view, kBound));
          copy_into(element_view(view, at), element_view(copy, at));
        }
      }
    }
  });
}

TEST(Screen, ALargeTransposedViewOnAnyNumberOfThreads) {
  const Tensor view = view_of(noise(DType::float32, 2000 * 1000), {2000, 1000}, {1, 2000});
  const Tensor copy = convert(view, view.dtype);
  const auto agree = [&] { return surely_within(view, copy, kBound); };
  EXPECT_TRUE(with_threads(3, agree));
  set_number(copy, copy.size() - 1, 4);
  EXPECT_FALSE(agree());
  EXPECT_FALSE(with_threads(3, agree));
}

// Views of 2^31 + 2^16 elements over small buffers. Rows overlap, so that only the very last
// element differs.
std::pair<Tensor, Tensor> huge_pair(DType dtype) {
  constexpr int64_t kRows = (1 << 15) + 1;
  constexpr int64_t kColumns = 1 << 16;
  const Tensor faulty = zeros(dtype, {kRows + kColumns - 1});
  set_number(faulty, faulty.size() - 1, 1);
  return {view_of(faulty, {kRows, kColumns}, {1, 1}),
          view_of(zeros(dtype, {kColumns}), {kRows, kColumns}, {0, 1})};
}

TEST(Screen, ReachesPastTwoToThe31Elements) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "too slow with every load checked";
#endif
  const auto [actual, expected] = huge_pair(DType::bfloat16);
  EXPECT_FALSE(surely_within(actual, expected, kBound));
}

TEST(Scan, ReachesPastTwoToThe31Elements) {
  const auto [actual, expected] = huge_pair(DType::int8);
  const Errors errors = scan(actual, expected, nullptr, [](const Element&) { return true; });
  EXPECT_EQ(errors.bad, 1);
  EXPECT_EQ(errors.first_bad, (int64_t{1} << 31) + (1 << 16) - 1);
}

TEST(Scan, StatisticsDoNotDependOnTheThreadCount) {
  const Tensor expected = noise(DType::float32, kThreaded);
  const Tensor actual = noise(DType::float32, kThreaded);
  for (const int64_t at : {int64_t{9}, 4 * kChunk, kThreaded - 1}) {
    set_number(expected, at, 1);
    set_number(actual, at, 3);
  }
  const auto statistics = [&] {
    const Errors errors = scan(actual, expected, nullptr, [](const Element&) { return true; });
    return std::tuple(errors.bad, errors.absolute.index, errors.histogram, errors.map,
                      magnitudes(expected).rms);
  };
  const auto threaded = with_threads(3, statistics);
  EXPECT_EQ(threaded, statistics());
  EXPECT_EQ(std::get<0>(threaded), 3);
  EXPECT_EQ(std::get<1>(threaded), 9);
}

}  // namespace
}  // namespace opdiff
