#include "kernel/evidence.h"

#include <algorithm>

#include "tensor/access.h"

namespace opdiff {
namespace {

// No check has more of the subject's trials alive.
constexpr size_t kPassesKept = 3;

std::optional<Tensor> result_at(const Trial& trial, Stage stage, size_t index) {
  if (stage == Stage::backward) return trial.gradients()[index];
  const Tensor& values = trial.outputs()[index].values;
  return values.data != nullptr ? std::optional(values) : std::nullopt;
}

}  // namespace

void FailureWitness::before(const Trial& trial, const Gradients& output_gradients) {
  if (trial.side() != Side::subject || trial.launch().widened) return;
  const auto known = std::ranges::find(passes_, trial.serial(), &Pass::serial);
  if (known != passes_.end()) {
    known->tensors.output_gradients = output_gradients;
    return;
  }
  passes_.push_front({trial.serial(),
                      trial.context().inputs,
                      {trial.launch().inputs, trial.launch().needs_gradient}});
  if (passes_.size() > kPassesKept) passes_.pop_back();
}

void FailureWitness::disagree(const Trial& subject, const Trial& baseline, Outcome& outcome,
                              const MismatchLocation& spot) {
  const auto known = std::ranges::find(passes_, subject.serial(), &Pass::serial);
  if (known == passes_.end()) return;
  FailedTensors& tensors = failed_.emplace(*known).tensors;
  // Backward may have written to them.
  const Gradients drawn = subject.output_gradients();
  if (outcome.stage != Stage::backward) tensors.output_gradients.clear();
  for (size_t i = 0; i < tensors.output_gradients.size(); ++i) {
    if (tensors.output_gradients[i] && drawn[i]) copy_into(*drawn[i], *tensors.output_gradients[i]);
  }
  if (!spot.index || !outcome.stage) return;
  tensors.actual = result_at(subject, *outcome.stage, *spot.index);
  tensors.expected = result_at(baseline, *outcome.stage, *spot.index);
  const auto worst = std::ranges::find_if(spot.positions, [](int64_t at) { return at >= 0; });
  if (tensors.actual && worst != spot.positions.end())
    tensors.worst = unravel(*worst, tensors.actual->shape);
}

FailedTensors FailureWitness::tensors() const {
  if (!failed_ && passes_.empty()) return {};
  const Pass& pass = failed_ ? *failed_ : passes_.front();
  for (size_t i = 0; i < pass.recipes.size(); ++i)
    copy_into(pass.recipes[i].make(), pass.tensors.inputs[i]);
  return pass.tensors;
}

}  // namespace opdiff
