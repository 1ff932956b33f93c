// Every caller of for_each_chunk, on several threads. `make sanitize-threads` runs this under TSan.
#include <condition_variable>
#include <mutex>
#include <set>
#include <thread>

#include "compare/screen.h"
#include "compare/ttk_standards.h"
#include "inputs/input.h"
#include "support.h"
#include "table/values.h"

namespace opdiff {
namespace {

Tensor noise(DType dtype) { return random_tensor(dtype, {kThreaded}, default_recipe(dtype), 1); }

// The threads go first, so that it is they who meet whatever is set up on first use.
template <class Make>
void expect_same_bytes(Make make) {
  const Tensor threaded = with_threads(4, make);
  EXPECT_TRUE(bytes_of(threaded) == bytes_of(make()));
}

TEST(Threads, TwoWorkAtOnceAndEachChunkIsDoneOnce) {
  std::mutex mutex;
  std::condition_variable arrived;
  std::set<std::thread::id> threads;
  std::vector<int64_t> sizes(chunk_count(kThreaded));
  with_threads(4, [&] {
    for_each_chunk(kThreaded, [&](int64_t chunk, int64_t begin, int64_t end) {
      sizes[chunk] += end - begin;
      std::unique_lock lock(mutex);
      threads.insert(std::this_thread::get_id());
      arrived.notify_all();
      if (chunk == 0)
        arrived.wait_for(lock, std::chrono::minutes(1), [&] { return threads.size() > 1; });
    });
    return 0;
  });
  EXPECT_EQ(threads.size(), 2U);
  std::vector<int64_t> expected(sizes.size(), kChunk);
  expected.back() = kThreaded % kChunk;
  EXPECT_EQ(sizes, expected);
}

TEST(Threads, AnExceptionReachesTheCaller) {
  set_thread_limit(4);
  for (const int64_t failing : {int64_t{0}, chunk_count(kThreaded) - 1}) {
    const auto body = [&](int64_t chunk, int64_t, int64_t) {
      if (chunk == failing) throw UserError("no");
    };
    EXPECT_EQ(refusal([&] { for_each_chunk(kThreaded, body); }), "no");
  }
  set_thread_limit(1);
}

TEST(Threads, FillsAndConversions) {
  expect_same_bytes([] { return convert(noise(DType::float8_e5m2), DType::float32); });
  expect_same_bytes([] {
    return transform(noise(DType::int8), DType::int32,
                     [](int64_t first, std::span<double> numbers) { numbers[0] = double(first); });
  });
  for (const bool normal : {false, true}) {
    expect_same_bytes([&] { return draw_values(DType::float32, {kThreaded}, {-1, 1}, normal, 1); });
  }
}

TEST(Threads, AnOverlappingViewKeepsTheLastValueWritten) {
  // Each thread would get one row, and the rows share all but one element.
  constexpr int64_t kRow = 4 * kChunk;
  const Tensor values = random_tensor(DType::int8, {2, kRow}, default_recipe(DType::int8), 1);
  const Input input{{DType::int8, {2, kRow}, {1, 1}}, default_recipe(DType::int8), 2, values};
  const Tensor made = with_threads(4, [&] { return input.make(); });
  EXPECT_TRUE(same_bits(view_of(made, {kRow}, {1}, 1), view_of(values, {kRow}, {1}, kRow)));
  EXPECT_TRUE(with_threads(4, [&] { return input.matches(made); }));
}

TEST(Threads, ComparisonsFindTheOneWrongElement) {
  const Input input{{DType::float32, {kThreaded}}, default_recipe(DType::float32), 1};
  const Tensor expected = input.make();
  const Tensor actual = input.make();
  const auto agreements = [&] {
    return std::array{input.matches(actual), same_bits(actual, expected),
                      surely_within(actual, expected, {1e-5}), !judge(actual, expected, {})};
  };
  EXPECT_EQ(with_threads(4, agreements), (std::array{true, true, true, true}));
  set_number(actual, kThreaded - 1, 1000);
  EXPECT_EQ(with_threads(4, agreements), (std::array{false, false, false, false}));
}

TEST(Threads, StatisticsOfTensorsThatDifferInEveryChunk) {
  const Tensor actual = noise(DType::float32);
  const Tensor golden = noise(DType::float32);
  for (int64_t at = 0; at < kThreaded; at += kChunk) set_number(actual, at, 1e6);
  const auto statistics = [&] {
    const Grade graded = grade(Standard::cosine, {}, actual, golden);
    return std::tuple(graded.metrics, graded.errors.bad, graded.errors.absolute.index,
                      graded.errors.histogram, graded.errors.map);
  };
  const auto threaded = with_threads(4, statistics);
  EXPECT_EQ(threaded, statistics());
  EXPECT_EQ(std::get<1>(threaded), chunk_count(kThreaded));
}

}  // namespace
}  // namespace opdiff
