// The tensors of a failing call, for the caller to look at.
#pragma once

#include <deque>

#include "exec/trial.h"

namespace opdiff {

struct FailedTensors {
  std::vector<Tensor> inputs;  // in their layouts, as before the call
  std::vector<bool> needs_gradient;
  Gradients output_gradients;
  std::optional<Tensor> actual;
  std::optional<Tensor> expected;
  std::optional<Shape> worst;
};

// Keeps the subject's last pass, or the one that a comparison has failed.
class FailureWitness : public PassObserver {
 public:
  void before(const Trial& trial, const Gradients& output_gradients) override;
  void after(const Trial&) override {}
  void disagree(const Trial& subject, const Trial& baseline, Outcome& outcome,
                const MismatchLocation& spot) override;
  void conclude(Outcome&) override {}

  FailedTensors tensors() const;

 private:
  struct Pass {
    uint64_t serial;
    std::vector<Input> recipes;
    FailedTensors tensors;
  };

  std::deque<Pass> passes_;  // the latest first
  std::optional<Pass> failed_;
};

}  // namespace opdiff
