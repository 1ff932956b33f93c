#include "kernel/cancellation.h"

#include <fmt/format.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <set>

#include "compare/slack.h"
#include "oracles/wide_reruns.h"
#include "tensor/access.h"

namespace opdiff {
namespace {

constexpr int kSavedShakes = 3;
// Small enough to stay linear, and far above float64's rounding.
constexpr double kSavedShakeSize = 0x1p-30;
// Of the largest gradient. No slope is so steep.
constexpr double kLeastJump = 1e-3;

}  // namespace

class CancellingSubject::Corrected : public Execution {
 public:
  Corrected(std::unique_ptr<Execution> run, const std::vector<Allowance>& allowances)
      : Execution(*run), run_(std::move(run)), allowances_(allowances) {}

  Gradients backward(const Gradients& output_gradients) override {
    Gradients gradients = run_->backward(output_gradients);
    for (const auto& [input, exact, errors] : allowances_) {
      const std::optional<Tensor>& gradient = gradients[input];
      if (!gradient || gradient->shape != exact.shape || widened(gradient->dtype) != exact.dtype)
        continue;
      for (int64_t i = 0; i < exact.size(); ++i) {
        if (!(magnitude(element(*gradient, i) - element(exact, i)) <= errors[i])) continue;
        copy_into(element_view(exact, i), element_view(*gradient, i));
      }
    }
    return gradients;
  }

  Tensor input(size_t index) override { return run_->input(index); }

 private:
  std::unique_ptr<Execution> run_;
  const std::vector<Allowance>& allowances_;
};

CancellingSubject::CancellingSubject(const Context& context, double exponent)
    : subject_(context.operation.subject()) {
  name = subject_.name;
  Context quiet = context;
  quiet.observer = nullptr;
  Operation& operation = context.operation;
  const Trial subject(quiet, subject_, Side::subject, standard_launch(quiet));
  if (!subject.ok()) return;
  WideReruns centre(quiet, operation.reference(), subject);
  double epsilon = 0;
  for (const TensorSpec& tensor : context.call.tensors) {
    if (!has_autograd(tensor.dtype)) continue;
    const double own = info(tensor.dtype).epsilon;
    epsilon = std::max({epsilon, own, exponent * std::min(own, info(DType::float32).epsilon)});
  }
  for (size_t input = 0; input < context.inputs.size(); ++input) {
    if (const auto exact = centre.exact({Stage::backward, input})) {
      allowances_.push_back({input, *exact, std::vector<double>(exact->size())});
    }
  }
  for (int shake = 0; shake < kSavedShakes; ++shake) {
    const auto shaken = [&](double size) {
      return WideReruns(quiet, operation.backend(fmt::format("saved:{}:{}", shake, size)), subject);
    };
    WideReruns once = shaken(kSavedShakeSize);
    WideReruns twice = shaken(2 * kSavedShakeSize);
    for (auto& [input, exact, errors] : allowances_) {
      const auto near = once.exact({Stage::backward, input});
      const auto far = twice.exact({Stage::backward, input});
      for (int64_t i = 0; near && far && i < exact.size(); ++i) {
        const Number step = element(*near, i) - element(exact, i);
        const Number double_step = element(*far, i) - element(exact, i);
        // A jump, as where backward looks for the saved maximum, excuses nothing.
        if (!(magnitude(double_step - 2.0 * step) <= 0.1 * magnitude(double_step))) continue;
        errors[i] = std::max(errors[i], kSlack * epsilon * magnitude(step) / kSavedShakeSize);
      }
    }
  }
}

void CancellingSubject::allow_any_subgradient(const Context& context) {
  Context quiet = context;
  quiet.observer = nullptr;
  const Trial subject(quiet, subject_, Side::subject, standard_launch(quiet));
  if (!subject.ok()) return;
  WideReruns reruns(quiet, context.operation.reference(), subject);
  for (auto& [input, exact, errors] : allowances_) {
    const Tensor values = context.inputs[input].make();
    const double least_jump = kLeastJump * std::max(magnitudes(exact).largest, kLeastJump);
    // Of many equal elements, a few shakes let only some win.
    std::set<double> tied;
    for (const Tensor& moved : reruns.nearby({Stage::backward, input}, kSavedShakeSize)) {
      for (int64_t i = 0; i < exact.size(); ++i) {
        const double x = element(values, i).real();
        if (magnitude(element(moved, i) - element(exact, i)) > least_jump && !std::isnan(x))
          tied.insert(x);
      }
    }
    for (int64_t i = 0; !tied.empty() && i < exact.size(); ++i) {
      if (tied.contains(element(values, i).real())) errors[i] = DBL_MAX;
    }
  }
}

std::unique_ptr<Execution> CancellingSubject::forward(const Case& call, const Launch& launch) {
  return std::make_unique<Corrected>(subject_.forward(call, launch), allowances_);
}

}  // namespace opdiff
