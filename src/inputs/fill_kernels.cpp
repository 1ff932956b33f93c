#include "inputs/fill_kernels.h"

#include <bit>
#include <cstring>

#include "tensor/access.h"
#include "tensor/minifloat.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "inputs/fill_kernels.cpp"
#include <hwy/foreach_target.h>  // must come before highway.h
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
// NOLINTNEXTLINE(modernize-concat-nested-namespaces)
namespace opdiff {
namespace HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Capped so that every vector length divides kBlock, and a padded block fits its buffer.
using Words = hn::CappedTag<uint32_t, 64>;
using Floats = hn::Rebind<float, Words>;
using Doubles = hn::CappedTag<double, 32>;

// random_word, a vector at a time.
template <class D>
HWY_INLINE hn::Vec<D> words(D d, Key key, uint64_t index) {
  const auto steps = hn::Mul(hn::Iota(d, 0), hn::Set(d, 0x9e3779b9U));
  auto x = hn::Add(steps, hn::Set(d, uint32_t(index) * 0x9e3779b9U + uint32_t(key)));
  x = hn::Mul(hn::Xor(x, hn::ShiftRight<16>(x)), hn::Set(d, 0x21f0aaadU));
  x = hn::Xor(x, hn::Set(d, uint32_t(key >> 32) + uint32_t(index >> 32) * 0x85ebca6bU));
  x = hn::Mul(hn::Xor(x, hn::ShiftRight<15>(x)), hn::Set(d, 0x735a2d97U));
  return hn::Xor(x, hn::ShiftRight<15>(x));
}

template <class D, class V = hn::Vec<D>>
HWY_INLINE V place_in(D d, const RealRange& range, V fraction) {
  using T = hn::TFromD<D>;
  const V value =
      hn::Add(hn::Mul(fraction, hn::Set(d, T(range.radius))), hn::Set(d, T(range.middle)));
  return hn::Min(hn::Max(value, hn::Set(d, T(range.low))), hn::Set(d, T(range.high)));
}

HWY_INLINE hn::Vec<Floats> floats(const RealRange& range, Key key, uint64_t index) {
  const Words du;
  const Floats df;
  const auto word = words(du, key, index);
  const auto whole = hn::ConvertTo(df, hn::BitCast(hn::RebindToSigned<Words>(), word));
  const auto value = place_in(df, range, hn::Mul(whole, hn::Set(df, 0x1p-31F)));
  if (!range.either_sign) return value;
  return hn::Xor(value, hn::BitCast(df, hn::ShiftLeft<31>(word)));
}

HWY_INLINE hn::Vec<Doubles> doubles(const RealRange& range, Key key, uint64_t index) {
  const Doubles d;
  const hn::Rebind<uint32_t, Doubles> du;
  const hn::Rebind<int32_t, Doubles> di;
  const auto word = hn::BitCast(di, words(du, key, index));
  const auto second = hn::BitCast(di, words(du, key ^ kSecondWord, index));
  const auto whole =
      hn::Add(hn::PromoteTo(d, word), hn::Mul(hn::PromoteTo(d, second), hn::Set(d, 0x1p-32)));
  const auto value = place_in(d, range, hn::Mul(whole, hn::Set(d, 0x1p-31)));
  if (!range.either_sign) return value;
  return hn::CopySign(
      value, hn::Mul(value, hn::PromoteTo(d, hn::Or(hn::ShiftLeft<31>(word), hn::Set(di, 1)))));
}

// The range is passed by value: behind a reference it would be reloaded after every store.
template <auto kDraw, class D, class T = hn::TFromD<D>>
HWY_INLINE void store_all(D d, RealRange range, Key key, int64_t first, int64_t count, T* out) {
  const int64_t lanes = hn::Lanes(d);
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) hn::StoreU(kDraw(range, key, first + i), d, out + i);
  if (i == count) return;
  HWY_ALIGN T tail[64];
  hn::Store(kDraw(range, key, first + i), d, tail);
  std::memcpy(out + i, tail, (count - i) * sizeof(T));
}

void float32s(const RealRange& range, Key key, int64_t first, int64_t count, float* out) {
  store_all<floats>(Floats(), range, key, first, count, out);
}

void float64s(const RealRange& range, Key key, int64_t first, int64_t count, double* out) {
  store_all<doubles>(Doubles(), range, key, first, count, out);
}

// Highway's own DemoteTo rounds differently from target to target, so this rounds by hand.
// The values are finite and within the dtype's range.
template <DType kDType, class Bits>
void minifloats_of(RealRange range, Key key, int64_t first, int64_t count, std::byte* out) {
  constexpr MiniFloat kFormat = minifloat(kDType);
  constexpr int kDropped = 23 - kFormat.mantissa_bits;
  constexpr uint32_t kRebias = uint32_t(127 - kFormat.bias()) << 23;
  // Adding this to a number below the normal range leaves its code in the lowest bits.
  constexpr float kMagic = float(info(kDType).smallest_normal * (1 << kDropped));
  const Words du;
  const Floats df;
  const hn::Rebind<Bits, Words> narrow;
  HWY_ALIGN Bits block[kBlock];
  for (int64_t i = 0; i < count; i += hn::Lanes(du)) {
    const auto value = floats(range, key, first + i);
    const auto magnitude = hn::BitCast(du, hn::Abs(value));
    const auto odd = hn::And(hn::ShiftRight<kDropped>(magnitude), hn::Set(du, 1));
    const auto offset = hn::Set(du, (1U << (kDropped - 1)) - 1 - kRebias);
    auto code = hn::ShiftRight<kDropped>(hn::Add(hn::Add(magnitude, offset), odd));
    if constexpr (kRebias != 0) {
      const auto magic = hn::Set(df, kMagic);
      const auto small =
          hn::Sub(hn::BitCast(du, hn::Add(hn::Abs(value), magic)), hn::BitCast(du, magic));
      const auto is_small = hn::Lt(hn::Abs(value), hn::Set(df, info(kDType).smallest_normal));
      code = hn::IfThenElse(hn::RebindMask(du, is_small), small, code);
    }
    const auto sign = hn::ShiftRight<31>(hn::BitCast(du, value));
    code = hn::Or(code, hn::ShiftLeft<kFormat.sign_shift()>(sign));
    hn::StoreU(hn::DemoteTo(narrow, hn::BitCast(hn::RebindToSigned<Words>(), code)), narrow,
               block + i);
  }
  std::memcpy(out, block, count * sizeof(Bits));
}

void minifloats(DType dtype, const RealRange& range, Key key, int64_t first, int64_t count,
                std::byte* out) {
  const auto fill = dtype == DType::float16       ? minifloats_of<DType::float16, uint16_t>
                    : dtype == DType::bfloat16    ? minifloats_of<DType::bfloat16, uint16_t>
                    : dtype == DType::float8_e5m2 ? minifloats_of<DType::float8_e5m2, uint8_t>
                                                  : minifloats_of<DType::float8_e4m3fn, uint8_t>;
  fill(range, key, first, count, out);
}

template <class T>
void integers_of(WholeRange range, Key key, int64_t first, int64_t count, std::byte* bytes) {
  T* HWY_RESTRICT out = reinterpret_cast<T*>(bytes);
  const Words du;
  HWY_ALIGN uint32_t block[kBlock];
  for (int64_t i = 0; i < count; i += hn::Lanes(du)) {
    hn::Store(words(du, key, first + i), du, block + i);
  }
  if (range.span != 0 && range.span <= UINT32_MAX) {
    // Highway has no 32-bit MulHigh; the compiler vectorises this loop for the target.
    const uint32_t span = range.span;
    for (int64_t i = 0; i < count; ++i) out[i] = T(range.low + (uint64_t{block[i]} * span >> 32));
  } else {
    for (int64_t i = 0; i < count; ++i) {
      const uint64_t wide = uint64_t{block[i]} << 32 | random_word(key ^ kSecondWord, first + i);
      out[i] = T(range.low + (range.span ? uint64_t(__uint128_t{wide} * range.span >> 64) : wide));
    }
  }
  if (!range.either_sign) return;
  for (int64_t i = 0; i < count; ++i) out[i] = block[i] & 1 ? T(0 - out[i]) : out[i];
}

void integers(int bytes, const WholeRange& range, Key key, int64_t first, int64_t count,
              std::byte* out) {
  const auto fill = bytes == 1   ? integers_of<uint8_t>
                    : bytes == 2 ? integers_of<uint16_t>
                    : bytes == 4 ? integers_of<uint32_t>
                                 : integers_of<uint64_t>;
  fill(range, key, first, count, out);
}

}  // namespace HWY_NAMESPACE
}  // namespace opdiff
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdiff {

HWY_EXPORT(float32s);
HWY_EXPORT(float64s);
HWY_EXPORT(minifloats);
HWY_EXPORT(integers);

void fill_float32(const RealRange& range, Key key, int64_t first, int64_t count, float* out) {
  HWY_DYNAMIC_DISPATCH(float32s)(range, key, first, count, out);
}

void fill_float64(const RealRange& range, Key key, int64_t first, int64_t count, double* out) {
  HWY_DYNAMIC_DISPATCH(float64s)(range, key, first, count, out);
}

void fill_minifloat(DType dtype, const RealRange& range, Key key, int64_t first, int64_t count,
                    std::byte* out) {
  HWY_DYNAMIC_DISPATCH(minifloats)(dtype, range, key, first, count, out);
}

void fill_integers(int bytes, const WholeRange& range, Key key, int64_t first, int64_t count,
                   std::byte* out) {
  HWY_DYNAMIC_DISPATCH(integers)(bytes, range, key, first, count, out);
}

}  // namespace opdiff
#endif
