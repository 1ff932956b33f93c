// Inside a backward formula, large terms may cancel that no change of the inputs brings to light: a
// normalisation of one element, or a softmax that has one winner. A kernel's gradient is then only
// as exact as what it saved for backward, while the reference's may be exact by luck.
#pragma once

#include "exec/trial.h"

namespace opdiff {

// The operation's subject. Where a gradient is within what rounding the reference's saved tensors
// does to it, it gives the reference's in float64. It serves only the context's inputs.
class CancellingSubject : public Backend {
 public:
  // `exponent` is how large the arguments of `exp` may be: their rounding is a relative error after
  // it.
  CancellingSubject(const Context& context, double exponent);

  // Also any finite gradient at a tie or a kink, which draws in 16 bits hit by chance. Edge values
  // have rules of their own for these.
  void allow_any_subgradient(const Context& context);
  std::unique_ptr<Execution> forward(const Case& call, const Launch& launch) override;

 private:
  struct Allowance {
    size_t input;
    Tensor exact;
    std::vector<double> errors;
  };
  class Corrected;

  Backend& subject_;
  std::vector<Allowance> allowances_;
};

}  // namespace opdiff
