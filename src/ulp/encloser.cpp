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

// Infinities are left to the reference.
Interval operand_interval(double x) {
  return std::isinf(x) ? Interval{-HUGE_VAL, HUGE_VAL} : Interval{x, x};
}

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

Encloser::Encloser(Formula formula)
    : formula_(std::move(formula)),
      intervals_(formula_),
      turns_(quarter_turns(formula_, formula_.result)) {}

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
  const int least = turns_ && is_finite ? kLeastSinusoidLevel : kLeastLevel;
  for (int level = kBinadeLevel; level >= least; --level) {
    piece_ = {bits >> level << level, level};
    if (failed_[level] == piece_.first) continue;
    piece_.model = model_for(piece_.first, level);
    if (piece_.model) return;
    failed_[level] = piece_.first;
  }
}

// sin(x + k step) = sin(x) cos(k step) + cos(x) sin(k step), where k step is exact.
void Encloser::rotate(int turns, uint32_t first, Enclosures& into) {
  Rotations& wave = rotations_;
  const double x = float_at(first), step = float_at(first + 1) - x;
  if (step != wave.step) {
    wave = {step};
    for (int k = 0; k < kChunk; ++k) {
      wave.cosines.push_back(std::cos(k * step));
      wave.sines.push_back(std::sin(k * step));
    }
  }
  const double sine = std::sin(x), cosine = std::cos(x);
  const std::array turned = {sine, cosine, -sine, -cosine, sine};
  enclose_wave(turned[turns], wave.cosines.data(), turned[turns + 1], wave.sines.data(),
               kSinusoidError, into);
}

void Encloser::enclose_run(uint32_t first, Enclosures& into) {
  if (piece_.level < 0 || first >> piece_.level << piece_.level != piece_.first) find_piece(first);
  if (const std::optional<TaylorModel>& model = piece_.model) {
    const double k = static_cast<double>(first - piece_.first) - (1 << (piece_.level - 1));
    return enclose_polynomial(model->lead.data(), model->rest.data(), model->terms, model->radius,
                              k, into);
  }
  const bool is_finite = std::isfinite(float_at(first));
  if (turns_ && is_finite) return rotate(*turns_, first, into);
  operands_.resize(1);
  operands_[0].resize(kChunk);
  for (int i = 0; i < kChunk; ++i) operands_[0][i] = operand_interval(float_at(first + i));
  const auto by_rotation = [&](int step, std::span<Interval> values) {
    const std::optional<int> turns = quarter_turns(formula_, step);
    // The bound is absolute, so it does not suit the sine of a small number.
    if (!turns || !is_finite || std::abs(float_at(first)) < 1) return false;
    rotate(*turns, first, into);
    const double radius = kSinusoidError + 0x1p-52;
    for (int i = 0; i < kChunk; ++i) values[i] = {into.lead[i] - radius, into.lead[i] + radius};
    return true;
  };
  enclose_intervals(by_rotation, into);
}

void Encloser::enclose_points(std::span<const std::vector<double>> operands, Enclosures& into) {
  operands_.resize(operands.size());
  for (size_t k = 0; k < operands.size(); ++k) {
    operands_[k].resize(operands[k].size());
    std::ranges::transform(operands[k], operands_[k].begin(), operand_interval);
  }
  enclose_intervals({}, into);
}

void Encloser::enclose_intervals(const IntervalEvaluator::Shortcut& shortcut, Enclosures& into) {
  int i = 0;
  for (const Interval values : intervals_.evaluate(operands_, shortcut)) {
    const TaylorModel flat = flat_model(values);
    into.lead[i] = flat.lead[0];
    into.rest[i] = flat.rest[0];
    into.radius[i++] = flat.radius;
  }
}

}  // namespace opdiff::screening
