#include "kernel/fills.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "checks/edge.h"
#include "tensor/access.h"

namespace opdiff {
namespace {

// The scales of real data. The large mean of the `offset` family lies within them.
constexpr double kLargestReal = 2e6;
constexpr double kSmallestReal = 1e-10;
// Each further one only moves other values into the last elements.
constexpr size_t kMostCrossedFills = 6;

bool is_unreal(double x, DType dtype) {
  const double size = std::fabs(x);
  return is_inexact(dtype) && (size > std::min(kLargestReal, info(dtype).highest / 16) ||
                               (size != 0 && size < kSmallestReal));
}

template <class Test>
bool fill_holds(const EdgeFill& fill, Test test) {
  return std::ranges::any_of(fill.inputs, [&](const Input& input) {
    return input.values && is_inexact(input.spec.dtype) &&
           std::ranges::any_of(to_numbers(*input.values),
                               [&](double x) { return test(x, input.spec.dtype); });
  });
}

bool holds_nan(const EdgeFill& fill) {
  return fill_holds(fill, [](double x, DType) { return std::isnan(x); });
}

// Masks of -inf are real.
bool holds_unreal(const EdgeFill& fill) {
  return fill_holds(fill, [&](double x, DType dtype) {
    return is_unreal(x, dtype) && !(fill.traits.hides && std::isinf(x));
  });
}

// Puts typical values in place of those outside the recipe. False if there were any.
bool confine(Input& input, const Input& typical) {
  if (!input.values || typical.values) return true;
  const Tensor usual = typical.make();
  const Recipe& recipe = typical.recipe;
  bool within = true;
  rewrite(input, [&](int64_t i, Number value) {
    const double x = recipe.either_sign ? std::fabs(value.real()) : value.real();
    const bool fits = x >= recipe.low && x <= recipe.high && (!recipe.whole || x == std::floor(x));
    within &= fits || value == element(usual, i);
    return fits ? value : element(usual, i);
  });
  return within;
}

// Beside those of the `scaled` family: the tails of logits, an epsilon of 1e-12, and products.
void magnitude_fills(const FillRequest& request, const FillVisitor& visit) {
  const auto scale = [&](std::span<const FreeInput> which, double factor) {
    EdgeFill fill{
        fmt::format("{} scaled by {:g}", which.size() > 1 ? "the inputs" : which[0].name, factor),
        request.inputs};
    bool changed = false;
    for (const FreeInput& one : which) {
      Input& input = fill.inputs[one.index];
      if (!has_autograd(input.spec.dtype) || (factor > 1 && is_bounded(input)) ||
          factor < 1e3 * info(input.spec.dtype).smallest_normal)
        continue;
      rewrite(input, [&](int64_t, Number value) { return value * factor; });
      changed = true;
    }
    if (changed) visit(std::move(fill));
  };
  if (request.element_wise) return;
  for (const FreeInput& one : request.first_few()) {
    if (size_of(request.inputs[one.index].spec.dtype) == 2) scale({&one, 1}, 400);
    scale({&one, 1}, 1e-6);
  }
  if (request.free.size() > 1) scale(request.free, 10);
}

// One unreal value among them would excuse the gradient of a broadcast operand.
EdgeFill with_real_values(EdgeFill fill) {
  fill.name = "edge values of real scales";
  for (Input& input : fill.inputs) {
    if (!input.values || !is_inexact(input.spec.dtype)) continue;
    rewrite(input, [&](int64_t, Number value) {
      return is_unreal(magnitude(value), input.spec.dtype)
                 ? input.recipe.high / 3 + input.recipe.low * 2 / 3
                 : value;
    });
  }
  return fill;
}

template <class Excused>
Tensor agreeing_where(const Tensor& actual, const Tensor& expected, Excused excused) {
  Tensor patched = convert(actual, actual.dtype);
  for (int64_t i = 0; i < patched.size(); ++i) {
    if (excused(i)) copy_into(element_view(expected, i), element_view(patched, i));
  }
  return patched;
}

}  // namespace

std::vector<EdgeFill> kernel_fills(const Context& context, const FillRequest& probed,
                                   const ExampleDraws& draws, std::string_view family) {
  const FillRequest request{context.inputs, probed.free, probed.masks, probed.element_wise};
  const bool crossed = family == "special" && request.element_wise;
  std::vector<EdgeFill> fills;
  size_t most = SIZE_MAX;
  const FillVisitor keep = [&](EdgeFill fill) {
    bool within = true;
    for (size_t i = 0; i < fill.inputs.size(); ++i) {
      const ExampleDraws::Way way = draws.source(i).way;
      if (way == ExampleDraws::declared || way == ExampleDraws::confined) {
        within &= confine(fill.inputs[i], context.inputs[i]);
      }
    }
    if (within || crossed) fills.push_back(std::move(fill));
    return fills.size() < most;
  };
  if (crossed) {
    most = kMostCrossedFills;
    element_wise_fills(request, {false, false, true},
                       [&](EdgeFill fill) { return keep(with_real_values(std::move(fill))); });
    most += fills.size();
    element_wise_fills(request, {}, keep);
  } else if (family == "magnitudes") {
    magnitude_fills(request, keep);
  } else if (const auto found = std::ranges::find(all_fill_families(), family, &FillFamily::name);
             found != all_fill_families().end()) {
    found->make(context, request, keep);
  }
  return fills;
}

bool is_unusual(const EdgeFill& fill) { return holds_nan(fill) || holds_unreal(fill); }

// Which elements of an output stay as they are whatever stands in the place of the inputs' NaNs.
// The reference has then only multiplied these by zero.
std::function<bool(int64_t)> KernelRules::ignoring_nans(const TensorPair& pair) const {
  std::vector<Tensor> results;
  for (const double stand_in : {-100, 100}) {
    Launch launch = standard_launch(context_);
    for (Tensor& input : launch.inputs) {
      if (!is_inexact(input.dtype)) continue;
      input = transform(input, input.dtype, [&](int64_t, std::span<double> numbers) {
        std::ranges::replace_if(
            numbers, [](double x) { return std::isnan(x); }, stand_in);
      });
    }
    const Trial trial(context_, context_.operation.reference(), Side::reference, std::move(launch));
    if (pair.which.stage != Stage::forward || !trial.ok() ||
        pair.which.index >= trial.outputs().size())
      break;
    const Tensor& result = trial.outputs()[pair.which.index].values;
    if (result.shape == pair.actual.shape) results.push_back(result);
  }
  return [results](int64_t i) {
    return results.size() == 2 && element(results[0], i) == element(results[1], i);
  };
}

// At a kink any subgradient will do, but NaN is none: a row of padding would ruin a training.
std::optional<Disagreement> KernelRules::find_nan_gradient(const TensorPair& pair) const {
  if (pair.which.stage != Stage::backward) return std::nullopt;
  const auto is_nan = [](const Element& e) {
    return std::isnan(e.actual.real()) && is_finite(e.expected);
  };
  const Errors errors = scan(pair.actual, pair.expected, nullptr, is_nan);
  const auto is_odd = [](double x, DType dtype) { return std::isnan(x) || is_unreal(x, dtype); };
  const auto is_moderate = [](const Tensor& tensor) {
    return std::ranges::all_of(to_numbers(tensor), [&](double x) {
      return std::fabs(x) < info(tensor.dtype).highest / 16;
    });
  };
  if (errors.bad == 0 || fill_holds(fill_, is_odd) || !is_moderate(pair.expected) ||
      !std::ranges::all_of(pair.baseline.outputs(), is_moderate, &Output::values)) {
    return std::nullopt;
  }
  return Disagreement{errors};
}

std::optional<Disagreement> KernelRules::judge(const TensorPair& pair, std::string& remark) const {
  if (!usual_.judge(pair, remark)) return find_nan_gradient(pair);
  const auto judge_patched = [&](const Tensor& actual) {
    return usual_.judge({pair.which, actual, pair.expected, pair.subject, pair.baseline,
                         pair.queries, pair.reruns, pair.is_exact, pair.judged},
                        remark = "");
  };
  const Operands operands(context_, pair.actual.shape, element_wise_);
  const auto some_operand = [&](int64_t i, auto test) {
    return std::ranges::any_of(operands.tensors(), [&](const Tensor& x) {
      return test(magnitude(element(x, i)), x.dtype);
    });
  };

  // A NaN that the reference has made of numbers says that they lie outside the domain.
  std::function<bool(int64_t)> is_own_nan = [](int64_t) { return true; };
  if (!operands.empty()) {
    is_own_nan = [&](int64_t i) {
      return !some_operand(i, [](double x, DType) { return std::isnan(x); });
    };
  } else if (holds_nan(fill_)) {
    is_own_nan = ignoring_nans(pair);
  }
  const Tensor defined = agreeing_where(pair.actual, pair.expected, [&](int64_t i) {
    return std::isnan(element(pair.expected, i).real()) && is_own_nan(i);
  });
  auto found = judge_patched(defined);
  if (!found || judges_extremes_ || !holds_unreal(fill_)) return found;

  const std::string place = remark;
  if (!operands.empty()) {
    const auto is_unreal_at = [&](int64_t i) { return some_operand(i, is_unreal); };
    if (auto real = judge_patched(agreeing_where(defined, pair.expected, is_unreal_at)))
      return real;
  }
  if (excused_.empty()) {
    const Errors& errors = found->errors;
    const int64_t worst = errors.bad_nonfinite > 0 ? errors.first_nonfinite : errors.absolute.index;
    excused_ = fmt::format("{} is {}, expected {}{}{}",
                           pair.which.stage == Stage::forward
                               ? "the output"
                               : "the gradient of " + context_.input_name(pair.which.index),
                           element_text(pair.actual, worst), element_text(pair.expected, worst),
                           place.empty() ? "" : "; ", place);
  }
  remark.clear();
  return std::nullopt;
}

}  // namespace opdiff
