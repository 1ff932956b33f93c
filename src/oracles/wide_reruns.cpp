#include "oracles/wide_reruns.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "tensor/access.h"

namespace opdiff {
namespace {

constexpr int kProbes = 4;
// Small enough to stay linear, and far above float64's rounding.
constexpr double kShakeSize = 0x1p-30;
// Large enough to round every step differently, and too small for curvature to show.
constexpr double kNoiseShakeSize = 0x1p-40;
constexpr double kLoudestNoise = 1e-10;
// Rounding leaves such an integer in range.
constexpr int64_t kLargestRounded = int64_t{1} << 62;

Tensor shaken(const Tensor& tensor, double size, Key key, bool moves_all = false) {
  if (size == 0 || !is_inexact(tensor.dtype)) return tensor;
  return transform(tensor, tensor.dtype, [&](int64_t first, std::span<double> numbers) {
    for (double& number : numbers) {
      const double uniform = static_cast<int32_t>(random_word(key, first++)) * 0x1p-31;
      const double u =
          moves_all ? uniform + std::copysign(0.5, uniform) : std::numbers::sqrt3 * uniform;
      number = moves_all && std::fabs(number) < 1 ? number + size * u : number * (1 + size * u);
    }
  });
}

Tensor without_subnormals(const Tensor& tensor, DType stored, bool to_zero) {
  if (!is_inexact(stored)) return tensor;
  const double least = info(stored).smallest_normal;
  return transform(tensor, tensor.dtype, [&](int64_t, std::span<double> numbers) {
    for (double& x : numbers) {
      if (x != 0 && std::fabs(x) < least) x = std::copysign(to_zero ? 0 : least, x);
    }
  });
}

// A call that turns integers into floats, as sinc does, then rounds as it would for floats.
std::optional<std::pair<Case, std::vector<Input>>> with_floats_for_integers(const Context& context,
                                                                            const Trial& subject,
                                                                            ResultIndex which) {
  const auto is_float = [](const Input& input) { return is_inexact(input.spec.dtype); };
  if (which.stage != Stage::forward || std::ranges::any_of(context.inputs, is_float))
    return std::nullopt;
  const DType dtype = subject.outputs()[which.index].values.dtype;
  if (!is_inexact(dtype)) return std::nullopt;
  std::pair floats(context.call, context.inputs);
  for (size_t i = 0; i < context.inputs.size(); ++i) {
    if (!context.parameter(i).free) continue;
    Input& input = floats.second[i];
    input.values = convert(input.make(), info(dtype).part);
    input.spec.strides.clear();
    input.spec.dtype = info(dtype).part;
    floats.first.tensors[i] = input.spec;
  }
  return std::ranges::any_of(floats.second, is_float) ? std::optional(std::move(floats))
                                                      : std::nullopt;
}

// Float64 takes more memory than the case asks for, so to run out of it is no finding.
template <class Step>
auto excusing_memory(Step step) {
  try {
    return step();
  } catch (Concluded& concluded) {
    if (concluded.outcome.verdict == Verdict::oom) concluded.outcome.side = Side::reference;
    throw;
  }
}

}  // namespace

double WideReruns::bytes() const {
  // Float64 copies of the inputs and the results take up to four times one side's memory.
  double narrowest = 8;
  for (const Input& input : context_.inputs) {
    if (is_inexact(input.spec.dtype)) {
      narrowest = std::min<double>(narrowest, size_of(info(input.spec.dtype).part));
    }
  }
  return context_.predicted_bytes * (1 + 4 / narrowest);
}

Trial WideReruns::start(Shake shake) const {
  context_.host.reserve(bytes());
  Launch launch = widened_launch(context_);
  launch.observed = subject_.execution();
  const Key key = derive_key(context_.key, "shake inputs", shake.probe);
  for (size_t i = 0; i < launch.inputs.size(); ++i) {
    if (shake.only.value_or(i) != i) continue;
    launch.inputs[i] =
        shaken(launch.inputs[i], shake.size, derive_key(key, "input", i), shake.moves_all);
    if (shake.flushes) {
      launch.inputs[i] =
          without_subnormals(launch.inputs[i], context_.inputs[i].spec.dtype, shake.probe == 0);
    }
  }
  // Where the subject is its own baseline, a crash here is the subject's too.
  const Side side = baseline_.name == "subject" ? Side::subject : Side::reference;
  return excusing_memory([&] { return Trial(context_, baseline_, side, std::move(launch)); });
}

std::optional<Tensor> WideReruns::read(Trial& trial, ResultIndex which, Shake shake) const {
  if (trial.execution() == nullptr) return std::nullopt;
  if (which.stage == Stage::forward) {
    if (which.index >= trial.outputs().size()) return std::nullopt;
    const Tensor& values = trial.outputs()[which.index].values;
    return values.data != nullptr || values.size() == 0 ? std::optional(values) : std::nullopt;
  }
  if (trial.stage() == Stage::backward)
    return trial.ok() ? trial.gradients()[which.index] : std::nullopt;
  Gradients gradients = trial.output_gradients(&subject_);
  const Key key = derive_key(context_.key, "shake gradients", shake.probe);
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (gradients[i])
      gradients[i] = shaken(*gradients[i], shake.size, derive_key(key, "output", i));
  }
  excusing_memory([&] { trial.backward(gradients); });
  return trial.ok() ? trial.gradients()[which.index] : std::nullopt;
}

std::optional<Tensor> WideReruns::exact(ResultIndex which) {
  if (!exact_) exact_ = start({});
  return read(*exact_, which, {});
}

std::vector<Tensor> WideReruns::results(ResultIndex which, std::initializer_list<Shake> shakes) {
  const std::optional<Tensor> centre = exact(which);
  if (!centre) return {};
  context_.host.reserve(bytes() +
                        double(shakes.size()) * double(centre->size()) * size_of(centre->dtype));
  std::vector<Tensor> found;
  for (const Shake shake : shakes) {
    Trial trial = start(shake);
    const auto result = read(trial, which, shake);
    if (result && result->shape == centre->shape) found.push_back(*result);
  }
  return found;
}

std::vector<Tensor> WideReruns::nearby(ResultIndex which, double size) {
  const auto moved = [](int probe, double by) { return Shake{probe, by, /*moves_all=*/true}; };
  return results(which, {moved(0, size), moved(0, -size), moved(1, size), moved(1, -size)});
}

std::optional<Tensor> WideReruns::with_rounded_numbers(ResultIndex which, DType dtype) const {
  Case call = context_.call;
  bool changed = false;
  for (Argument& argument : call.arguments) {
    for_each_value(argument.value, [&](Value& value) {
      if (int64_t* whole = value.as<int64_t>();
          whole != nullptr && info(dtype).part == DType::float32 && *whole > -kLargestRounded &&
          *whole < kLargestRounded) {
        const auto rounded = int64_t(float(*whole));
        changed |= std::exchange(*whole, rounded) != rounded;
      }
      double* number = value.as<double>();
      if (number == nullptr || !std::isfinite(*number)) return;
      const double rounded = round_to(info(dtype).part, *number);
      changed |= std::exchange(*number, rounded) != rounded;
    });
  }
  if (!changed) return std::nullopt;
  const Context rounded = context_.with_call(call, context_.inputs);
  return WideReruns(rounded, baseline_, subject_).exact(which);
}

std::vector<Tensor> WideReruns::flushed(ResultIndex which) {
  return results(which, {{.probe = 0, .flushes = true}, {.probe = 1, .flushes = true}});
}

template <class Measure>
std::optional<Tensor> WideReruns::probe(ResultIndex which, Shake first, Measure measure) {
  const std::optional<Tensor> centre = exact(which);
  if (!centre) return std::nullopt;
  const auto moved = [&](Shake shake) -> std::optional<Tensor> {
    Trial trial = start(shake);
    const auto result = read(trial, which, shake);
    if (!result || result->shape != centre->shape) return std::nullopt;
    return convert(*result, result->dtype);
  };
  std::vector<double> rms(centre->size());
  for (Shake shake = first; shake.probe < kProbes; ++shake.probe) {
    const auto once = moved(shake);
    const auto twice = moved({.probe = shake.probe, .size = 2 * shake.size, .only = shake.only});
    if (!once || !twice) return std::nullopt;
    for (int64_t i = 0; i < centre->size(); ++i) {
      const Number step = element(*once, i) - element(*centre, i);
      const Number double_step = element(*twice, i) - element(*centre, i);
      if (is_finite(step) && is_finite(double_step)) {
        // Not by squares, which edge values take out of range.
        rms[i] = std::hypot(rms[i], measure(step, double_step) / std::sqrt(kProbes));
      }
    }
  }
  for (double& value : rms) value = std::isfinite(value) ? value : 0;
  return from_numbers(DType::float64, centre->shape, rms);
}

std::optional<Tensor> WideReruns::sensitivity(ResultIndex which, std::optional<size_t> only) {
  if (const auto floats = with_floats_for_integers(context_, subject_, which)) {
    const Context promoted = context_.with_call(floats->first, floats->second);
    return WideReruns(promoted, baseline_, subject_).sensitivity(which, only);
  }
  return probe(which, {.size = kShakeSize, .only = only}, [](Number step, Number double_step) {
    // A jump, as in floor or a comparison, does not grow with the shake and excuses nothing.
    const bool linear = magnitude(double_step - 2.0 * step) <= 0.1 * magnitude(double_step);
    return linear ? magnitude(step) / kShakeSize : 0;
  });
}

std::optional<Tensor> WideReruns::noise(ResultIndex which) {
  auto measured = probe(which, {.size = kNoiseShakeSize}, [](Number step, Number double_step) {
    // The slope cancels in this, and what is left is rounding, unless it is large: then a jump.
    const double rest = magnitude(double_step - 2.0 * step);
    return rest <= kLoudestNoise ? rest / info(DType::float64).epsilon : 0;
  });
  if (!measured || measured->size() == 0) return measured;
  // One element in fifty rounds its large terms alike in every probe. Its neighbours say what it
  // could have done.
  std::vector<double> noises = to_numbers(*measured);
  std::vector<double> ranked = noises;
  const auto middle = ranked.begin() + std::ssize(ranked) / 2;
  std::ranges::nth_element(ranked, middle);
  for (double& one : noises) one = std::max(one, *middle / 2);
  return from_numbers(DType::float64, measured->shape, noises);
}

}  // namespace opdiff
