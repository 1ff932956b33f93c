#include "ulp/encloser.h"

#include <algorithm>
#include <bit>
#include <cfloat>

namespace opdiff::screening {
namespace {

constexpr int kBinadeLevel = 23;
// A shorter piece does not repay its model. A sinusoid has something better than intervals.
constexpr int kLeastLevel = 12;
constexpr int kLeastSinusoidLevel = 18;
// Far below an ulp of any subnormal.
constexpr double kNegligible = 0x1p-200;
// Two products of two values of the C library, each within 4 ulps, and three roundings. By Cauchy
// and Schwarz, the products' magnitudes add up to at most 1.
constexpr double kSinusoidError = 0x1.4p-49;

double float_at(uint32_t bits) { return std::bit_cast<float>(bits); }

std::optional<int> quarter_turns(const Formula& formula, int place) {
  const FormulaStep& step = formula.steps[place];
  if (step.does == Primitive::negate) {
    const std::optional<int> turns = quarter_turns(formula, step.a);
    return turns ? std::optional(*turns ^ 2) : std::nullopt;
  }
  const bool is_wave = step.does == Primitive::sin || step.does == Primitive::cos;
  if (!is_wave || formula.steps[step.a].does != Primitive::operand) return {};
  return step.does == Primitive::cos ? 1 : 0;
}

// As a model that does not depend on k.
TaylorModel flat_model(Interval x) {
  if (x.is_nan()) return {{NAN}};
  if (x.low >= kBeyondFloats) return {{kBeyondFloats}};
  if (x.high <= -kBeyondFloats) return {{-kBeyondFloats}};
  const double half = (x.high - x.low) / 2;
  if (!std::isfinite(half)) return {.radius = HUGE_VAL};
  return {{x.low}, {half}, 1, half * (1 + 0x1p-50)};
}

}  // namespace

Encloser::Encloser(Formula formula) : formula_(std::move(formula)), intervals_(formula_) {
  if (const auto turns = quarter_turns(formula_, formula_.result)) sinusoid_ = Sinusoid{*turns};
}

std::optional<TaylorModel> Encloser::model_for(uint32_t first, int level) {
  const uint32_t count = 1U << level;
  const double start = float_at(first), end = float_at(first + (count - 1));
  if (std::isinf(start)) return {};
  operands_.resize(1);
  operands_[0] = {{std::min(start, end), std::max(start, end)}};
  const Interval values = intervals_.evaluate(operands_)[0];
  const TaylorModel flat = flat_model(values);
  if (flat.radius == 0 || std::max(-values.low, values.high) < kNegligible) return flat;
  if (std::isnan(start)) return {};
  const EvenStretch stretch{float_at(first + count / 2), float_at(first + 1) - start, count / 2.0};
  return taylor_model(formula_, intervals_, stretch, FLT_MIN);
}

// The longest that has a model, so it does not depend on where a sweep began.
void Encloser::find_piece(uint32_t bits) {
  const bool is_finite = std::isfinite(float_at(bits));
  const int least = sinusoid_ && is_finite ? kLeastSinusoidLevel : kLeastLevel;
  for (int level = kBinadeLevel; level >= least; --level) {
    piece_ = {bits >> level << level, level};
    if (failed_[level] == piece_.first) continue;
    piece_.model = model_for(piece_.first, level);
    if (piece_.model) return;
    failed_[level] = piece_.first;
  }
}

// sin(x + k step) = sin(x) cos(k step) + cos(x) sin(k step), where k step is exact.
void Encloser::rotate(Sinusoid& wave, uint32_t first, Enclosures& into) {
  const double x = float_at(first), step = float_at(first + 1) - x;
  if (step != wave.step) {
    wave = {wave.turns, step};
    for (int k = 0; k < kChunk; ++k) {
      wave.cosines.push_back(std::cos(k * step));
      wave.sines.push_back(std::sin(k * step));
    }
  }
  const double sine = std::sin(x), cosine = std::cos(x);
  const std::array turned = {sine, cosine, -sine, -cosine, sine};
  enclose_wave(turned[wave.turns], wave.cosines.data(), turned[wave.turns + 1], wave.sines.data(),
               kSinusoidError, into);
}

void Encloser::enclose_run(uint32_t first, Enclosures& into) {
  if (piece_.level < 0 || first >> piece_.level << piece_.level != piece_.first) find_piece(first);
  if (const std::optional<TaylorModel>& model = piece_.model) {
    const double k = static_cast<double>(first - piece_.first) - (1 << (piece_.level - 1));
    return enclose_polynomial(model->lead.data(), model->rest.data(), model->terms, model->radius,
                              k, into);
  }
  if (sinusoid_ && std::isfinite(float_at(first))) return rotate(*sinusoid_, first, into);
  std::vector<double> points(kChunk);
  for (int i = 0; i < kChunk; ++i) points[i] = float_at(first + i);
  enclose_points({&points, 1}, into);
}

void Encloser::enclose_points(std::span<const std::vector<double>> operands, Enclosures& into) {
  operands_.resize(operands.size());
  for (size_t k = 0; k < operands.size(); ++k) {
    operands_[k].resize(operands[k].size());
    std::ranges::transform(operands[k], operands_[k].begin(), [](double x) {
      return std::isinf(x) ? Interval{-HUGE_VAL, HUGE_VAL} : Interval{x, x};
    });
  }
  int i = 0;
  for (const Interval values : intervals_.evaluate(operands_)) {
    const TaylorModel flat = flat_model(values);
    into.lead[i] = flat.lead[0];
    into.rest[i] = flat.rest[0];
    into.radius[i++] = flat.radius;
  }
}

}  // namespace opdiff::screening
