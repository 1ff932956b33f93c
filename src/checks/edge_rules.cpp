#include "checks/edge_rules.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <mutex>
#include <numbers>

#include "checks/ties.h"
#include "compare/rounding.h"
#include "compare/screen.h"
#include "compare/slack.h"
#include "exec/operands.h"
#include "tensor/access.h"

namespace opdiff {
namespace {

// Finite, and still so when multiplied by `room`.
bool is_all_finite(const Tensor& tensor, double room = 1) {
  BlockAccess access(tensor);
  for (int64_t at = 0; is_inexact(tensor.dtype) && at < tensor.size(); at += kBlock) {
    const int64_t count = std::min(kBlock, tensor.size() - at);
    const double* numbers = access.numbers(at, count);
    const auto finite = [&](double x) { return std::fabs(x) <= info(tensor.dtype).highest / room; };
    if (!std::all_of(numbers, numbers + count * parts_of(tensor.dtype), finite)) return false;
  }
  return true;
}

// Halved, so that numbers near the largest double cannot overflow.
double half_gap(Number a, Number b) { return magnitude(a * 0.5 - b * 0.5); }

// The reference's result with float64 for the call's integers, so that it cannot wrap.
std::optional<Tensor> in_floats(const Context& context) {
  Launch launch = widened_launch(context);
  for (Tensor& input : launch.inputs) {
    if (info(input.dtype).category == Category::integer) input = convert(input, DType::float64);
  }
  const Trial trial(context, context.operation.reference(), Side::reference, std::move(launch));
  if (!trial.ok() || trial.outputs().size() != 1) return std::nullopt;
  return trial.outputs()[0].values;
}

template <class Test>
bool some_input_holds(const Context& context, Test test) {
  return std::ranges::any_of(context.inputs, [&](const Input& input) {
    return input.values && is_inexact(input.spec.dtype) &&
           std::ranges::any_of(to_numbers(*input.values),
                               [&](double x) { return test(x, info(input.spec.dtype)); });
  });
}

bool has_nan(const Context& context) {
  return some_input_holds(context, [](double x, const DTypeInfo&) { return std::isnan(x); });
}

// So large that 1 is lost beside it.
bool has_swamping_input(const Context& context) {
  return some_input_holds(context, [](double x, const DTypeInfo& type) {
    return std::isfinite(x) && std::fabs(x) * type.epsilon > 1;
  });
}

// The baseline's result with these for the NaNs at even and at odd places.
std::optional<Tensor> with_nans_as(const Context& context, const TensorPair& pair,
                                   std::array<double, 2> stand_ins) {
  Launch launch = widened_launch(context);
  launch.observed = pair.subject.execution();
  for (Tensor& input : launch.inputs) {
    if (!is_inexact(input.dtype)) continue;
    input = transform(input, input.dtype, [&](int64_t at, std::span<double> numbers) {
      for (double& x : numbers) {
        if (std::isnan(x)) x = stand_ins[at % 2];
        ++at;
      }
    });
  }
  Backend& baseline = context.operation.backend(pair.baseline.backend().name);
  const Trial trial(context, baseline, Side::reference, std::move(launch));
  if (!trial.ok() || pair.which.index >= trial.outputs().size()) return std::nullopt;
  const Tensor& result = trial.outputs()[pair.which.index].values;
  return result.shape == pair.actual.shape ? std::optional(result) : std::nullopt;
}

// One tensor's differing elements, thinned out by ever costlier evidence. With `relative`, an error
// counts if it takes half the digits of its element, however small that is.
class DifferingElements {
 public:
  DifferingElements(const Context& context, const TensorPair& pair, bool element_wise,
                    FillTraits traits, bool relative)
      : context_(context),
        pair_(pair),
        traits_(traits),
        relative_(relative),
        dtype_(pair.actual.dtype),
        backward_(pair.which.stage == Stage::backward),
        computed_in_(computed_in(dtype_, pair.queries)),
        r_(is_inexact(dtype_) ? std::pow(relative_tolerance(computed_in_), relative ? 0.5 : 1) : 0),
        operands_(context, pair.actual.shape, element_wise) {}

  std::optional<Disagreement> judge(std::string& remark) {
    collect();
    if (is_inexact(dtype_)) {
      dismiss([&](const Element& e) { return starts_from_rounded_integer(e); });
      dismiss_floats();
    } else {
      dismiss([&](const Element& e) { return e.actual == e.exact && e.exact != e.expected; });
      dismiss([&](const Element& e) { return converts_what_cannot_fit(e); });
      if (pair_.reruns != nullptr) dismiss_flushed_inputs();
      if (!differing_.empty()) dismiss_overflowed_integers();
    }
    if (pair_.is_exact && operands_.empty()) dismiss_what_no_formula_settles();
    if (vindicated_) {
      remark =
          fmt::format("the reference is the wrong one {} ({}, where higher precision confirms {})",
                      where(*vindicated_), element_text(pair_.expected, *vindicated_),
                      element_text(pair_.actual, *vindicated_));
    }
    if (differing_.empty()) return std::nullopt;
    keep_first_region();

    const Errors errors = scan(pair_.actual, pair_.expected, nullptr, [&](const Element& e) {
      const auto before = [](const Element& a, const Element& b) { return a.index < b.index; };
      return std::binary_search(differing_.begin(), differing_.end(), e, before);
    });
    const int64_t worst = errors.bad_nonfinite > 0 ? errors.first_nonfinite : errors.absolute.index;
    remark = operands_.empty() ? "" : "the worst is " + where(worst);
    const double single = relative_tolerance(DType::float32);
    const bool as_float32 =
        is_inexact(dtype_) &&
        std::all_of(differing_.begin(), differing_.end(), [&](const Element& e) {
          return is_near(e.actual, e.exact, single,
                         single * scale(e) + info(DType::float32).smallest_normal);
        });
    return Disagreement{errors, info(computed_in_).part == DType::float64 && as_float32, relative_};
  }

 private:
  static bool is_near(Number a, Number b, double relative, double absolute) {
    if (!is_finite(a) || !is_finite(b)) return identical(a, b);
    return half_gap(a, b) <= relative * magnitude(b * 0.5) + absolute / 2;
  }

  Number rounded(Number z) const {
    return {round_to(info(dtype_).part, z.real()), round_to(info(dtype_).part, z.imag())};
  }

  bool differs(const Element& e) const {
    return r_ == 0 || !is_near(e.actual, e.expected, r_, info(dtype_).smallest_normal);
  }

  void collect() {
    if (pair_.queries.exact) exact_ = pair_.queries.exact();
    if (exact_ && exact_->shape != pair_.actual.shape) exact_.reset();
    scan(pair_.actual, pair_.expected, exact_ ? &*exact_ : nullptr, [&](const Element& e) {
      if (!differs(e)) return false;
      const std::lock_guard lock(adding_);
      differing_.push_back(e);
      return false;
    });
    std::sort(differing_.begin(), differing_.end(),
              [](const Element& a, const Element& b) { return a.index < b.index; });
  }

  template <class Excused>
  void dismiss(Excused excused) {
    std::erase_if(differing_, excused);
  }

  void keep_first_region() {
    Region first = Region::extreme;
    for (const Element& e : differing_) first = std::min(first, region_of(operands_, e.index));
    dismiss([&](const Element& e) { return region_of(operands_, e.index) != first; });
  }

  void dismiss_floats() {
    if (traits_.hides) dismiss_what_is_hidden();
    // Zero has no digits to lose.
    if (relative_) dismiss([](const Element& e) { return e.exact == Number(0); });
    dismiss([&](const Element& e) { return is_convention(e); });
    dismiss([&](const Element& e) { return sides_with_subject(e, e.exact); });
    if (differing_.empty()) return;
    if (backward_ && !operands_.empty()) dismiss_overflowed_slopes();
    if (operands_.empty()) {
      find_common_scale();
      dismiss_accidents_of_order();
    }
    dismiss([&](const Element& e) { return is_within(e, 0); });
    if (operands_.empty()) dismiss_roundings_of_large_term();
    if (!differing_.empty()) consult_judge();
    if (backward_ && operands_.empty()) dismiss_other_shares();
    if (pair_.reruns != nullptr) {
      dismiss_flushed_inputs();
      dismiss_kinks();
      if (traits_.ill_conditioned && !differing_.empty()) dismiss_amplified_roundings();
    }
    if (!has_finite_element() || !pair_.queries.sensitivity) return;
    dismiss_within_sensitivity(pair_.queries.sensitivity());
    // A polynomial's degree jumps when it is shaken, which hides what the other operand does.
    const size_t inputs = context_.inputs.size();
    for (size_t i = 0; relative_ && inputs > 1 && i < inputs && has_finite_element(); ++i) {
      dismiss_within_sensitivity(pair_.reruns->sensitivity(pair_.which, i));
    }
    if (!relative_) dismiss_roundings_of_steps();
  }

  bool has_finite_element() const {
    return std::ranges::any_of(
        differing_, [](const Element& e) { return is_finite(e.actual) && is_finite(e.exact); });
  }

  void dismiss_within_sensitivity(const std::optional<Tensor>& sensitivity) {
    if (!sensitivity) return;
    const double shake = rounding_shake(computed_in_, pair_.queries.terms);
    dismiss([&](const Element& e) {
      return is_within(e, shake * element(*sensitivity, e.index).real());
    });
  }

  // One backward formula subtracts sums that hold it, and another does not. An output that has not
  // taken it in must not feel it.
  void dismiss_roundings_of_large_term() {
    const double allowed =
        (backward_ ? 16 : 2) * accumulator_epsilon(computed_in_) * traits_.large_term;
    dismiss([&](const Element& e) {
      return (backward_ || magnitude(e.exact) > 10 * common_scale_) &&
             is_near(e.actual, e.exact, r_, r_ * scale(e) + allowed);
    });
  }

  // A slight error that the record's own formula makes too: in 16 bits by keeping its steps in the
  // dtype, and in 32 by adding to 1, as log(1 - x + epsilon) does.
  void dismiss_roundings_of_steps() {
    const auto is_slight = [&](const Element& e) {
      if (is_narrow(computed_in_)) {
        return is_near(e.actual, e.exact, kSlack * r_, kSlack * r_ * scale(e));
      }
      return !operands_.empty() && is_near(e.actual, e.exact, 0, info(computed_in_).epsilon);
    };
    if (!pair_.queries.step_errors || std::ranges::none_of(differing_, is_slight)) return;
    const std::optional<Tensor> errors = pair_.queries.step_errors();
    if (!errors || errors->shape != pair_.actual.shape) return;
    dismiss([&](const Element& e) {
      return is_slight(e) &&
             is_near(e.actual, e.exact, 0, kSlack * magnitude(element(*errors, e.index)));
    });
  }

  // The mean of no terms and the softmax of no scores have no value, and a masked score no
  // gradient.
  void dismiss_what_is_hidden() {
    dismiss([](const Element& e) { return std::isnan(e.exact.real()); });
    const auto& input = backward_ ? context_.inputs[pair_.which.index].values : std::nullopt;
    if (input) dismiss([&](const Element& e) { return !is_finite(element(*input, e.index)); });
  }

  // Elements that happen to be equal may share their gradient in another way.
  void dismiss_other_shares() {
    if (differing_.empty() || is_complex(dtype_)) return;
    const Tensor input = context_.inputs[pair_.which.index].make();
    struct Moved {
      double net = 0;
      double gross = 0;
    };
    std::map<double, Moved> by_value;
    const auto moved_at = [&](const Element& e) -> Moved& {
      const double x = element(input, e.index).real();
      return by_value[std::isnan(x) ? INFINITY : x];
    };
    scan(pair_.actual, pair_.expected, nullptr, [&](const Element& e) {
      const std::lock_guard lock(adding_);
      moved_at(e).net += e.actual.real() - e.expected.real();
      moved_at(e).gross += std::fabs(e.actual.real() - e.expected.real());
      return false;
    });
    dismiss([&](const Element& e) {
      const Moved& moved = moved_at(e);
      return std::isfinite(moved.gross) && std::fabs(moved.net) <= r_ * moved.gross;
    });
  }

  // A result that is right for inputs a few roundings away is all that a kernel can give. Two
  // shakes may happen to spare one element, so the whole tensor has a say.
  void dismiss_amplified_roundings() {
    const Tensor& truth = exact_ ? *exact_ : pair_.expected;
    std::vector<double> moves(truth.size());
    for (const Tensor& nearby : pair_.reruns->nearby(pair_.which, 2 * info(computed_in_).epsilon)) {
      for (int64_t i = 0; i < truth.size(); ++i) {
        const Number centre = element(truth, i);
        const Number moved = element(nearby, i);
        if (!is_finite(centre)) continue;
        moves[i] = std::max(moves[i], is_finite(moved) ? 2 * half_gap(moved, centre) : HUGE_VAL);
      }
    }
    double usual = 0;
    if (operands_.empty()) {
      usual = magnitudes(from_numbers(DType::float64, truth.shape, moves)).rms +
              2 * info(computed_in_).epsilon * traits_.large_term;
    }
    dismiss([&](const Element& e) { return is_within(e, kSlack * (moves[e.index] + usual)); });
  }

  bool is_convention(const Element& e) const {
    // Whether a sum or a complex number ends as NaN or as infinity depends on the order of steps.
    const bool order_matters = operands_.empty() || is_complex(dtype_);
    if (order_matters && !is_finite(e.actual) && !is_finite(e.expected)) return true;
    // Nobody knows the limit where the reference has subtracted one infinity from another.
    if (std::isnan(e.expected.real()) && !is_finite(e.actual) && operands_.has_nonfinite(e.index)) {
      return true;
    }
    // A negative zero may or may not turn an angle by half a circle.
    const auto is_negative_zero = [&](const Tensor& operand) {
      const Number x = element(operand, e.index);
      return x == Number(0) && std::signbit(x.real());
    };
    if (std::ranges::any_of(operands_.tensors(), is_negative_zero) &&
        is_near(magnitude(e.actual - e.exact), std::numbers::pi, r_, 0)) {
      return true;
    }
    // A wide result of narrow inputs may overflow where they do.
    if (computed_in_ != dtype_ && std::isinf(e.actual.real()) &&
        e.actual.real() == round_to(info(computed_in_).part, e.exact.real())) {
      return true;
    }
    // Overflow in the last place, unless the result is an input and so needs no rounding.
    const auto capped = [&](Number z) {
      const double most = info(dtype_).highest;
      return Number(std::clamp(z.real(), -most, most), std::clamp(z.imag(), -most, most));
    };
    const bool one_finite = is_finite(e.actual) != is_finite(e.expected);
    if (one_finite && !operands_.has_nonfinite(e.index) && is_finite(e.exact) &&
        !operands_.has_value(e.index, e.exact) &&
        is_near(capped(e.actual), capped(e.expected), r_, 0)) {
      return true;
    }
    if (!backward_) return false;
    if (!is_finite(e.expected) || !is_finite(rounded(e.exact))) return true;
    const Tensor& output = pair_.baseline.outputs()[0].values;
    return !operands_.empty() &&
           (operands_.has_nonfinite(e.index) ||
            (output.shape == pair_.actual.shape && !is_finite(rounded(element(output, e.index)))));
  }

  // cos(16777217) in float32 is cos(16777216). A cast has no such excuse.
  bool starts_from_rounded_integer(const Element& e) const {
    const auto is_float = [](const Input& input) { return is_inexact(input.spec.dtype); };
    if (std::ranges::any_of(context_.inputs, is_float)) return false;
    return std::ranges::any_of(operands_.tensors(), [&](const Tensor& operand) {
      const double x = element(operand, e.index).real();
      const double held = round_to(info(dtype_).part, x);
      // Beyond 2^53, x itself has been rounded.
      return (held != x || std::fabs(x) > 0x1p53) && e.expected != Number(held);
    });
  }

  // C++ leaves that undefined, and so do the frameworks.
  bool converts_what_cannot_fit(const Element& e) const {
    const DTypeInfo& type = info(dtype_);
    const std::vector<Tensor>& inputs = operands_.tensors();
    if (type.category != Category::integer || inputs.size() != 1 || !is_inexact(inputs[0].dtype)) {
      return false;
    }
    const double x = element(inputs[0], e.index).real();
    return !(x > type.lowest - 1 && x < type.highest);
  }

  bool sides_with_subject(const Element& e, Number truth) {
    if (!is_near(e.actual, rounded(truth), r_, info(dtype_).smallest_normal)) return false;
    if (!vindicated_ && !is_near(e.expected, truth, 100 * r_, r_)) vindicated_ = e.index;
    return true;
  }

  // A derivative beyond the dtype, which only the output's gradient brings back into it.
  void dismiss_overflowed_slopes() {
    const std::optional<Tensor> weights = pair_.subject.output_gradients()[0];
    if (!weights || weights->shape != pair_.actual.shape) return;
    dismiss([&](const Element& e) {
      return !is_finite(e.actual) && magnitude(e.exact) > info(computed_in_).highest *
                                                              magnitude(element(*weights, e.index));
    });
  }

  // Outside element-wise operators, some results depend on how the work is arranged.
  void dismiss_accidents_of_order() {
    // How far a NaN spreads, through zero weights for example, if it shows on both sides.
    if (!is_all_finite(pair_.actual) && !is_all_finite(pair_.expected)) {
      dismiss([](const Element& e) { return !is_finite(e.actual) || !is_finite(e.expected); });
    }
    // What the reference cannot get right in this dtype either.
    dismiss(
        [&](const Element& e) { return !is_near(e.expected, rounded(e.exact), 0.5, 100 * r_); });
  }

  // A documented formula says how to compute, but not how a NaN compares or what a high power
  // does to a huge number. The record's reference has had its say on those.
  void dismiss_what_no_formula_settles() {
    if (differing_.empty()) return;
    if (has_swamping_input(context_)) {
      // Backward reads results, whose rounding is then larger than any gradient.
      dismiss([&](const Element& e) {
        return backward_ || !is_finite(e.actual) || e.actual == Number(0);
      });
    }
    if (!has_nan(context_)) {
      // This NaN is a difference or a quotient of infinities.
      if (some_input_holds(context_, [](double x, const DTypeInfo&) { return std::isinf(x); })) {
        dismiss([](const Element& e) { return std::isnan(e.expected.real()); });
      }
      return;
    }
    for (const double even : {-HUGE_VAL, HUGE_VAL}) {
      for (const double odd : {-HUGE_VAL, HUGE_VAL}) {
        const auto ordered = with_nans_as(context_, pair_, {even, odd});
        if (!ordered) continue;
        dismiss([&](const Element& e) {
          return is_finite(e.actual) &&
                 is_near(e.actual, element(*ordered, e.index), r_, r_ * scale(e));
        });
      }
    }
  }

  // The median, since a few huge elements would have the rms hide the rest.
  void find_common_scale() {
    const Tensor& truth = exact_ ? *exact_ : pair_.expected;
    std::vector<double> sizes;
    for (int64_t i = 0; i < truth.size(); i += truth.size() / 1001 + 1) {
      const double size = magnitude(element(truth, i));
      if (std::isfinite(size)) sizes.push_back(size);
    }
    const auto middle = sizes.begin() + (std::ssize(sizes) - 1) / 2;
    if (!sizes.empty()) std::nth_element(sizes.begin(), middle, sizes.end());
    // Terms of order 1 may have cancelled, as in the tail of a softmax.
    common_scale_ = std::max(1.0, sizes.empty() ? 0 : *middle);
  }

  // Errors below R times this are rounding, whatever the element's own size.
  double scale(const Element& e) const {
    if (relative_) return 0;
    if (operands_.empty()) return common_scale_;
    return backward_ ? 1 : std::min(operands_.largest(e.index), 1.0);
  }

  bool is_within(const Element& e, double cancellation) const {
    if (!is_finite(e.actual) || !is_finite(e.exact)) return false;
    const double own_error = is_finite(e.expected) ? 2 * half_gap(e.expected, e.exact) : 0;
    // A reference that is wrong outright, and not just rounded, excuses nothing.
    const bool rounding =
        own_error <= 0.5 * std::max(magnitude(e.exact), scale(e)) || cancellation > 0;
    return is_near(e.actual, e.exact, r_,
                   r_ * scale(e) + info(dtype_).smallest_normal + cancellation +
                       (rounding ? kSlack * own_error : 0));
  }

  void consult_judge() {
    const std::optional<Tensor> exact = pair_.judged();
    if (!exact) return;
    dismiss([&](const Element& e) {
      const Number truth = element(*exact, e.index);
      if (operands_.empty() && !is_finite(truth)) return false;
      return sides_with_subject(e, truth) || is_near(e.actual, truth, r_, r_ * scale(e));
    });
  }

  void dismiss_overflowed_integers() {
    if (info(dtype_).category != Category::integer) return;
    const std::optional<Tensor> unwrapped = in_floats(context_);
    if (!unwrapped) {
      // An operator of integers alone, such as lcm, is taken to need room for their product. Among
      // special values that excuses only a sign.
      dismiss([&](const Element& e) {
        double product = 1;
        for (const Tensor& operand : operands_.tensors())
          product *= magnitude(element(operand, e.index));
        return product > info(dtype_).highest &&
               (traits_.large_integers || e.actual == -e.expected);
      });
    }
    if (!unwrapped || unwrapped->shape != pair_.actual.shape) return;
    dismiss([&](const Element& e) {
      return magnitude(element(*unwrapped, e.index)) > info(dtype_).highest;
    });
  }

  // A kernel may take a subnormal input for zero, or for the smallest normal number.
  void dismiss_flushed_inputs() {
    const auto has_subnormal = [&](const Element& e) { return operands_.has_subnormal(e.index); };
    if (std::none_of(differing_.begin(), differing_.end(), has_subnormal)) return;
    for (const Tensor& flushed : pair_.reruns->flushed(pair_.which)) {
      dismiss([&](const Element& e) {
        const Number result = rounded(element(flushed, e.index));
        return has_subnormal(e) &&
               ((backward_ && !is_finite(result)) || is_near(e.actual, result, r_, r_ * scale(e)));
      });
    }
  }

  // A gradient that jumps when the inputs move by a few roundings is at a kink, a tie or a pole.
  // An output is excused only at a pole, or else floor could be wrong at every integer.
  void dismiss_kinks() {
    const auto may_jump = [&](const Element& e) {
      if (backward_) return true;
      const auto dwarfed = [&](const Tensor& operand) {
        return magnitude(e.exact) > 100 * std::max(1.0, magnitude(element(operand, e.index)));
      };
      return !operands_.empty() && is_finite(e.exact) && is_finite(e.actual) &&
             std::ranges::all_of(operands_.tensors(), dwarfed);
    };
    if (std::none_of(differing_.begin(), differing_.end(), may_jump)) return;
    const double size = std::max(4 * info(computed_in_).epsilon, 1e-6);
    for (const Tensor& nearby : pair_.reruns->nearby(pair_.which, size)) {
      dismiss([&](const Element& e) {
        const double relative = backward_ ? 0.02 + 10 * size : 0.5;
        const Number moved = element(nearby, e.index);
        // A smaller jump, as from one quotient to the next, excuses only an error of its own size.
        const double share = half_gap(e.actual, e.exact) / half_gap(moved, e.exact);
        const bool jumped = !is_near(moved, e.exact, 1000 * size, 1000 * size);
        const bool explains = is_near(e.actual, moved, r_, relative_ ? 0 : r_) ||
                              (jumped && share > 0.25 && share < 4);
        return (backward_ && explains) ||
               (may_jump(e) && !is_near(moved, e.exact, relative, 10 * size));
      });
    }
  }

  std::string where(int64_t index) const {
    return "at " + (operands_.empty() ? shape_text(unravel(index, pair_.actual.shape))
                                      : operands_.text(index));
  }

  const Context& context_;
  const TensorPair& pair_;
  FillTraits traits_;
  bool relative_;
  DType dtype_;
  bool backward_;
  DType computed_in_;
  double r_;
  Operands operands_;
  std::optional<Tensor> exact_;
  std::vector<Element> differing_;
  std::mutex adding_;
  double common_scale_ = 1;
  std::optional<int64_t> vindicated_;
};

}  // namespace

Region region_of(const Operands& operands, int64_t index) {
  if (operands.has_nonfinite(index)) return Region::nonfinite;
  const auto holds_extreme = [&](const Tensor& x) {
    return is_inexact(x.dtype) && is_extreme(magnitude(element(x, index)));
  };
  return std::ranges::any_of(operands.tensors(), holds_extreme) ? Region::extreme
                                                                : Region::ordinary;
}

bool EdgeRules::judges_gradients(const Trial& subject, const Trial& baseline) const {
  if (traits_.gradients == FillTraits::none) return false;
  const auto is_whole = [&](const Input& input) {
    return input.spec.shape == subject.outputs()[0].values.shape;
  };
  if (element_wise_ && std::all_of(context_.inputs.begin(), context_.inputs.end(), is_whole)) {
    return true;
  }
  // Otherwise one element's convention spreads to its neighbours' gradients. That of a broadcast
  // operand is a sum, which may overflow in one order and not in another.
  const double terms = element_wise_ ? double(subject.outputs()[0].values.size()) : 1;
  const auto is_moderate = [&](const Input& input) {
    return !input.values || traits_.hides || is_all_finite(*input.values, terms);
  };
  return std::all_of(context_.inputs.begin(), context_.inputs.end(), is_moderate) &&
         std::all_of(baseline.outputs().begin(), baseline.outputs().end(),
                     [](const Output& output) { return is_all_finite(output.values); });
}

std::optional<Disagreement> EdgeRules::judge(const TensorPair& pair, std::string& remark) const {
  const DType dtype = pair.actual.dtype;
  const Bound bound{relative_tolerance(dtype), 0, info(dtype).smallest_normal};
  if (is_inexact(dtype) ? surely_within(pair.actual, pair.expected, bound)
                        : same_bits(pair.actual, pair.expected)) {
    return std::nullopt;
  }
  if (traits_.gradients == FillTraits::at_ties && pair.which.stage == Stage::backward) {
    return judge_shares(context_, pair, remark);
  }
  // A result in floats starts from the integers as floats.
  const auto is_rounded = [&](const Input& input) {
    return input.values && !is_inexact(input.spec.dtype) &&
           magnitudes(*input.values).largest * info(dtype).epsilon > 1;
  };
  if (traits_.large_integers && std::ranges::any_of(context_.inputs, is_rounded))
    return std::nullopt;
  auto found = DifferingElements(context_, pair, element_wise_, traits_, false).judge(remark);
  if (found || !pair.is_exact || !element_wise_ || !is_inexact(dtype)) return found;
  return DifferingElements(context_, pair, true, traits_, /*relative=*/true).judge(remark);
}

}  // namespace opdiff
