#include "compare/screen_kernels.h"

#include <cmath>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compare/screen_kernels.cpp"
#include <hwy/foreach_target.h>  // must come before highway.h
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
// NOLINTNEXTLINE(modernize-concat-nested-namespaces)
namespace opdiff {
namespace HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

constexpr size_t kMostLanes = 64;
constexpr size_t kCacheLine = 64;
// Keeps memory busy during the arithmetic, and between blocks. A prefetch cannot fault.
constexpr size_t kPrefetchBytes = 2048;

template <class T>
struct Native {
  using Stored = T;
  using D = hn::CappedTag<T, kMostLanes>;
  static HWY_INLINE hn::Vec<D> load(const T* from) { return hn::LoadU(D(), from); }
};

struct Sixteen {
  using Stored = uint16_t;
  using D = hn::CappedTag<float, kMostLanes>;
  using Words = hn::RebindToUnsigned<D>;
  static HWY_INLINE hn::Vec<Words> words(const uint16_t* from) {
    return hn::PromoteTo(Words(), hn::LoadU(hn::Rebind<uint16_t, D>(), from));
  }
};

struct BFloat16 : Sixteen {
  static HWY_INLINE hn::Vec<D> load(const uint16_t* from) {
    return hn::BitCast(D(), hn::ShiftLeft<16>(words(from)));
  }
};

struct Float16 : Sixteen {
  static HWY_INLINE hn::Vec<D> load(const uint16_t* from) {
    const D d;
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 && !defined(HWY_DISABLE_F16C)
    const hn::Rebind<hwy::float16_t, D> halves;
    return hn::PromoteTo(d, hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(from)));
#else
    // Where the hardware does not convert, Highway turns infinity and NaN into finite numbers.
    const Words du;
    const auto bits = words(from);
    const auto moved = hn::ShiftLeft<13>(hn::And(bits, hn::Set(du, 0x7fff)));
    const auto normal = hn::BitCast(d, hn::Add(moved, hn::Set(du, 112U << 23)));
    const auto least_normal = hn::Set(d, 0x1p-14F);
    const auto subnormal = hn::Sub(hn::Add(normal, normal), least_normal);
    const auto special = hn::BitCast(d, hn::Or(moved, hn::Set(du, 0xffU << 23)));
    auto value = hn::IfThenElse(hn::Lt(normal, least_normal), subnormal, normal);
    value = hn::IfThenElse(hn::Gt(normal, hn::Set(d, 65504.0F)), special, value);
    return hn::Or(value, hn::BitCast(d, hn::ShiftLeft<31>(hn::ShiftRight<15>(bits))));
#endif
  }
};

template <class Format>
struct Accumulator {
  using D = typename Format::D;
  using Stored = typename Format::Stored;

  HWY_INLINE void add(const Stored* a, const Stored* b, hn::Vec<D> relative) {
    const auto expected = Format::load(b);
    const auto difference = hn::Abs(hn::Sub(Format::load(a), expected));
    excess = hn::Max(excess, hn::NegMulAdd(relative, hn::Abs(expected), difference));
    squares = hn::MulAdd(expected, expected, squares);
    // Max drops a NaN on some targets; a sum never does.
    differences = hn::Add(differences, difference);
  }

  hn::Vec<D> excess;
  hn::Vec<D> squares;
  hn::Vec<D> differences;
};

template <class Format>
BlockScreen screen_as(const std::byte* a_bytes, const std::byte* b_bytes, int64_t count,
                      double relative) {
  using Stored = typename Format::Stored;
  const typename Format::D d;
  const auto* a = reinterpret_cast<const Stored*>(a_bytes);
  const auto* b = reinterpret_cast<const Stored*>(b_bytes);
  const int64_t lanes = hn::Lanes(d);
  const auto factor = hn::Set(d, relative);
  Accumulator<Format> even{hn::Zero(d), hn::Zero(d), hn::Zero(d)};
  Accumulator<Format> odd = even;
  int64_t i = 0;
  for (; i + 2 * lanes <= count; i += 2 * lanes) {
    for (size_t line = 0; line < 2 * lanes * sizeof(Stored); line += kCacheLine) {
      __builtin_prefetch(a_bytes + i * sizeof(Stored) + line + kPrefetchBytes);
      __builtin_prefetch(b_bytes + i * sizeof(Stored) + line + kPrefetchBytes);
    }
    even.add(a + i, b + i, factor);
    odd.add(a + i + lanes, b + i + lanes, factor);
  }
  if (i < count) {
    // Zeros agree with each other and add nothing.
    Stored a_tail[2 * hn::MaxLanes(d)] = {};
    Stored b_tail[2 * hn::MaxLanes(d)] = {};
    std::memcpy(a_tail, a + i, (count - i) * sizeof(Stored));
    std::memcpy(b_tail, b + i, (count - i) * sizeof(Stored));
    even.add(a_tail, b_tail, factor);
    odd.add(a_tail + lanes, b_tail + lanes, factor);
  }
  const double squares = hn::GetLane(hn::SumOfLanes(d, hn::Add(even.squares, odd.squares)));
  const double differences =
      hn::GetLane(hn::SumOfLanes(d, hn::Add(even.differences, odd.differences)));
  return {hn::GetLane(hn::MaxOfLanes(d, hn::Max(even.excess, odd.excess))), squares,
          std::isfinite(squares) && std::isfinite(differences)};
}

BlockScreen screen(DType dtype, const std::byte* a, const std::byte* b, int64_t count,
                   double relative) {
  if (dtype == DType::float32) return screen_as<Native<float>>(a, b, count, relative);
  if (dtype == DType::float64) return screen_as<Native<double>>(a, b, count, relative);
  if (dtype == DType::float16) return screen_as<Float16>(a, b, count, relative);
  return screen_as<BFloat16>(a, b, count, relative);
}

int64_t target() { return HWY_TARGET; }

}  // namespace HWY_NAMESPACE
}  // namespace opdiff
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdiff {

HWY_EXPORT(screen);
HWY_EXPORT(target);

BlockScreen screen_block(DType dtype, const std::byte* a, const std::byte* b, int64_t count,
                         double relative) {
  return HWY_DYNAMIC_DISPATCH(screen)(dtype, a, b, count, relative);
}

std::string_view simd_target() { return hwy::TargetName(HWY_DYNAMIC_DISPATCH(target)()); }

std::vector<int64_t> simd_targets() { return hwy::SupportedAndGeneratedTargets(); }

void force_simd_target(int64_t target) { hwy::SetSupportedTargetsForTest(target); }

}  // namespace opdiff
#endif
