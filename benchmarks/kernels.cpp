// One thread. `read/DTYPE` is the baseline of `compare/DTYPE`: it only loads the same two buffers.
#include <benchmark/benchmark.h>

#include <string>

#include "compare/standard.h"
#include "inputs/fill.h"
#include "tensor/access.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "benchmarks/kernels.cpp"
#include <hwy/foreach_target.h>  // must come before highway.h
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opdiff::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// `words` is a multiple of two vectors.
uint64_t read_both(const uint64_t* a, const uint64_t* b, size_t words) {
  const hn::ScalableTag<uint64_t> d;
  const size_t lanes = hn::Lanes(d);
  auto even = hn::Zero(d);
  auto odd = hn::Zero(d);
  for (size_t i = 0; i < words; i += 2 * lanes) {
    even = hn::Add(even, hn::Xor(hn::Load(d, a + i), hn::Load(d, b + i)));
    odd = hn::Add(odd, hn::Xor(hn::Load(d, a + i + lanes), hn::Load(d, b + i + lanes)));
  }
  return hn::GetLane(hn::SumOfLanes(d, hn::Add(even, odd)));
}

}  // namespace opdiff::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdiff {
HWY_EXPORT(read_both);
namespace {

constexpr int64_t kCompared = int64_t{64} << 20;
constexpr int64_t kFilled = int64_t{16} << 20;

struct Pair {
  Tensor actual;
  Tensor expected;

  int64_t bytes_each() const { return actual.size() * size_of(actual.dtype); }
};

// About half of the elements differ in their last bit. Only the latest pair is kept.
const Pair& noisy_pair(DType dtype) {
  static Pair pair;
  if (pair.actual.data != nullptr && pair.actual.dtype == dtype) return pair;
  pair = {};
  pair.expected = random_tensor(dtype, {kCompared}, {}, 1);
  pair.actual = convert(pair.expected, dtype);
  for (int64_t i = 0; i < kCompared; ++i) {
    pair.actual.data[i * size_of(dtype)] ^= std::byte(random_word(2, i) & 1);
  }
  return pair;
}

void compare(benchmark::State& state, DType dtype) {
  const Pair& pair = noisy_pair(dtype);
  for ([[maybe_unused]] auto iteration : state) {
    if (judge(pair.actual, pair.expected, {})) {
      state.SkipWithError("rounding noise was judged a mismatch");
      break;
    }
  }
  state.SetBytesProcessed(state.iterations() * 2 * pair.bytes_each());
}

void read(benchmark::State& state, DType dtype) {
  const Pair& pair = noisy_pair(dtype);
  const auto* a = reinterpret_cast<const uint64_t*>(pair.actual.data);
  const auto* b = reinterpret_cast<const uint64_t*>(pair.expected.data);
  for ([[maybe_unused]] auto iteration : state) {
    benchmark::DoNotOptimize(HWY_DYNAMIC_DISPATCH(read_both)(a, b, pair.bytes_each() / 8));
  }
  state.SetBytesProcessed(state.iterations() * 2 * pair.bytes_each());
}

void fill(benchmark::State& state, DType dtype) {
  const Tensor ready = zeros(dtype, {kFilled});
  for ([[maybe_unused]] auto iteration : state) {
    fill_range(dtype, {}, 1, 0, kFilled, ready.data);
    benchmark::ClobberMemory();
  }
  state.SetBytesProcessed(state.iterations() * kFilled * size_of(dtype));
}

#define MEASURE(work, dtype) \
  BENCHMARK_CAPTURE(work, dtype, DType::dtype)->Unit(benchmark::kMillisecond)

MEASURE(compare, float32);
MEASURE(read, float32);
MEASURE(compare, float16);
MEASURE(read, float16);
MEASURE(compare, bfloat16);
MEASURE(read, bfloat16);
MEASURE(compare, float64);
MEASURE(read, float64);
MEASURE(fill, float32);

}  // namespace
}  // namespace opdiff
#endif
