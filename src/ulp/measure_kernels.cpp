#include "ulp/measure_kernels.h"

#include <bit>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ulp/measure_kernels.cpp"
#include <hwy/foreach_target.h>  // must come before highway.h
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
// NOLINTNEXTLINE(modernize-concat-nested-namespaces)
namespace opdiff::screening {
namespace HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// The sum has this many strands, whatever the width of a vector.
constexpr int kStrands = 8;
using D = hn::CappedTag<double, kStrands>;
using V = hn::Vec<D>;
constexpr int kLanes = hn::MaxLanes(D());

bool upwards(const uint32_t* bits) {
  uint32_t differences = 0;
  for (uint32_t i = 0; i < kChunk; ++i) differences |= bits[i] ^ (bits[0] + i);
  return differences == 0;
}

void polynomial(const double* HWY_RESTRICT lead, const double* HWY_RESTRICT rest, int terms,
                double radius, double first, Enclosures& into) {
  // Enough independent chains to hide the latency of Horner's rule.
  constexpr int kChains = 8;
  const D d;
  const V ramp = hn::Iota(d, first);
  for (int i = 0; i < kChunk; i += kChains * kLanes) {
    V k[kChains], sums[kChains];
    for (int c = 0; c < kChains; ++c) {
      k[c] = hn::Add(ramp, hn::Set(d, i + c * kLanes));
      sums[c] = hn::Set(d, rest[terms - 1]);
    }
    for (int j = terms - 2; j >= 0; --j) {
      const V term = hn::Set(d, rest[j]);
      for (int c = 0; c < kChains; ++c) sums[c] = hn::Add(hn::Mul(sums[c], k[c]), term);
    }
    for (int c = 0; c < kChains; ++c) {
      const int at = i + c * kLanes;
      const V line = hn::Add(hn::Mul(hn::Set(d, lead[1]), k[c]), hn::Set(d, lead[0]));
      hn::Store(line, d, into.lead + at);
      hn::Store(sums[c], d, into.rest + at);
      hn::Store(hn::Set(d, radius), d, into.radius + at);
    }
  }
}

void sinusoid(double a, const double* HWY_RESTRICT cosines, double b,
              const double* HWY_RESTRICT sines, double radius, Enclosures& into) {
  for (int i = 0; i < kChunk; ++i) {
    into.lead[i] = a * cosines[i] + b * sines[i];
    into.rest[i] = 0;
    into.radius[i] = radius;
  }
}

struct Extent {
  HWY_INLINE void add(V x, V radius) {
    least = hn::Min(least, hn::Sub(x, radius));
    most = hn::Max(most, hn::Add(x, radius));
    nans += static_cast<int>(hn::CountTrue(D(), hn::Ne(x, x)));
  }
  HWY_INLINE ChunkExtent total() const {
    return {hn::GetLane(hn::MinOfLanes(D(), least)), hn::GetLane(hn::MaxOfLanes(D(), most)), nans};
  }

  V least;
  V most;
  int nans;
};

ChunkSummary errors(const Enclosures& values, const float* HWY_RESTRICT results, double epsilon,
                    double least_normal, ErrorBounds& into) {
  const D d;
  const hn::RebindToUnsigned<D> du;
  const V zero = hn::Zero(d), one = hn::Set(d, 1), half = hn::Set(d, 0.5);
  const V infinity = hn::Set(d, HUGE_VAL), lowest_power = hn::Set(d, least_normal);
  // Less the bits of a power of two, these are the bits of 1 / (power epsilon).
  const auto inverter =
      hn::Set(du, std::bit_cast<uint64_t>(1.0) + std::bit_cast<uint64_t>(1 / epsilon));
  Extent of_values{infinity, hn::Neg(infinity), 0};
  Extent of_results = of_values;
  V least_size = infinity, most_low = zero, most_high = zero, sums[kStrands / kLanes];
  for (V& sum : sums) sum = zero;
  size_t doubtful = 0, rounded = 0;
  for (int i = 0; i < kChunk; i += kLanes) {
    const V lead = hn::Load(d, values.lead + i), rest = hn::Load(d, values.rest + i);
    const V radius = hn::Load(d, values.radius + i), value = hn::Add(lead, rest);
    const V result = hn::PromoteTo(d, hn::LoadU(hn::Rebind<float, D>(), results + i));
    of_values.add(value, radius);
    of_results.add(result, zero);
    least_size = hn::Min(least_size, hn::Sub(hn::Abs(value), radius));

    // The value lies in the binade from this power on, or in the one below.
    const V ceiling = hn::Mul(hn::Add(hn::Abs(value), radius), hn::Set(d, 1 + 0x1p-50));
    const V power = hn::Max(hn::And(ceiling, infinity), lowest_power);
    const V sign = hn::And(value, hn::SignBit(d));
    const V above = hn::Add(hn::Add(hn::Sub(hn::Xor(lead, sign), power), hn::Xor(rest, sign)),
                            hn::Mul(power, hn::Set(d, kBinadeMargin)));
    const V per_ulp = hn::BitCast(d, hn::Sub(inverter, hn::BitCast(du, power)));
    const V below = hn::IfThenElse(hn::Gt(power, lowest_power), hn::Add(per_ulp, per_ulp), per_ulp);

    const V distance = hn::Abs(hn::Sub(hn::Sub(result, lead), rest));
    const V low = hn::Mul(hn::Max(hn::Sub(distance, radius), zero),
                          hn::IfThenElse(hn::Lt(above, hn::Neg(radius)), below, per_ulp));
    const V high =
        hn::Mul(hn::Add(distance, radius), hn::IfThenElse(hn::Lt(above, radius), below, per_ulp));

    const auto is_rounded = hn::Le(high, half);
    const auto is_narrow =
        hn::And(hn::Lt(radius, hn::Mul(power, hn::Set(d, 0x1p-16))),
                hn::Le(hn::Sub(high, low), hn::Mul(hn::Max(low, one), hn::Set(d, 0x1p-7))));
    const auto is_sure = hn::And(is_narrow, hn::Or(is_rounded, hn::Gt(low, half)));
    const V sure_low = hn::IfThenElseZero(is_sure, low);
    const V sure_high = hn::IfThenElse(is_sure, high, infinity);
    hn::Store(sure_low, d, into.low + i);
    hn::Store(sure_high, d, into.high + i);
    most_low = hn::Max(most_low, sure_low);
    most_high = hn::Max(most_high, sure_high);
    doubtful += kLanes - hn::CountTrue(d, is_sure);
    rounded += hn::CountTrue(d, hn::And(is_sure, is_rounded));
    V& sum = sums[i % kStrands / kLanes];
    sum = hn::Add(sum, hn::IfThenElseZero(is_sure, hn::Add(low, high)));
  }
  double strands[kStrands], total = 0;
  for (int i = 0; i < kStrands; i += kLanes) hn::StoreU(sums[i / kLanes], d, strands + i);
  for (const double strand : strands) total += strand;
  return {of_values.total(),
          of_results.total(),
          hn::GetLane(hn::MinOfLanes(d, least_size)),
          hn::GetLane(hn::MaxOfLanes(d, most_low)),
          hn::GetLane(hn::MaxOfLanes(d, most_high)),
          static_cast<int>(doubtful),
          static_cast<int>(rounded),
          total / 2};
}

int first_above(const ErrorBounds& bounds, int from, double low_mark, double high_mark) {
  const D d;
  const auto is_above = [&](int i) {
    return bounds.low[i] > low_mark || bounds.high[i] > high_mark;
  };
  for (int i = from; i < kChunk; ++i) {
    while (i % kLanes == 0 && i + kLanes < kChunk &&
           hn::AllFalse(d, hn::Or(hn::Gt(hn::Load(d, bounds.low + i), hn::Set(d, low_mark)),
                                  hn::Gt(hn::Load(d, bounds.high + i), hn::Set(d, high_mark))))) {
      i += kLanes;
    }
    if (is_above(i)) return i;
  }
  return kChunk;
}

}  // namespace HWY_NAMESPACE
}  // namespace opdiff::screening
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdiff::screening {

HWY_EXPORT(upwards);
HWY_EXPORT(polynomial);
HWY_EXPORT(sinusoid);
HWY_EXPORT(errors);
HWY_EXPORT(first_above);

bool counts_upwards(const uint32_t* bits) { return HWY_DYNAMIC_DISPATCH(upwards)(bits); }

void enclose_polynomial(const double* lead, const double* rest, int terms, double radius,
                        double first, Enclosures& into) {
  HWY_DYNAMIC_DISPATCH(polynomial)(lead, rest, terms, radius, first, into);
}

void enclose_wave(double a, const double* cosines, double b, const double* sines, double radius,
                  Enclosures& into) {
  HWY_DYNAMIC_DISPATCH(sinusoid)(a, cosines, b, sines, radius, into);
}

ChunkSummary bound_errors(const Enclosures& values, const float* results, double epsilon,
                          double least_normal, ErrorBounds& into) {
  return HWY_DYNAMIC_DISPATCH(errors)(values, results, epsilon, least_normal, into);
}

int next_above(const ErrorBounds& errors, int from, double low_mark, double high_mark) {
  return HWY_DYNAMIC_DISPATCH(first_above)(errors, from, low_mark, high_mark);
}

}  // namespace opdiff::screening
#endif
