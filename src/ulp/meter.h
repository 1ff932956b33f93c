// Measures a subject's results against the exact function, in ulps.
//
// The exact reference takes microseconds, so real operands of up to 32 bits are screened first. The
// reference's formula gives each value with a proven bound: from a Taylor model over a run of
// consecutive float32 inputs, and else by interval arithmetic. The reference is asked where the
// bound leaves a result's kind or its rounding in doubt, and about every input that may be among
// the worst. Without a formula it is asked about all.
//
// So each reported error is the reference's, and none is larger. Only where more than kMostTies
// errors lie within kTieUlps of the record may the bounds alone rank them, which can miss that
// much.
#pragma once

#include <memory>

#include "ulp/exact_function.h"
#include "ulp/tally.h"

namespace opdiff {

class UlpMeter {
 public:
  static constexpr int kMostTies = 64;
  static constexpr double kTieUlps = 0x1p-30;

  // `dtypes` are the operands'. It asks the function once. All methods may throw its Refusal.
  UlpMeter(ExactFunction function, std::vector<DType> dtypes);
  ~UlpMeter();

  // Contiguous tensors of one size. The results' dtype is inexact, and its ulps are the unit.
  // `errors`, if given, gets each result's, or 0 for those that are counted apart.
  void add_values(std::span<const Tensor> operands, const Tensor& results,
                  std::span<double> errors = {});
  // Those of one operand, for an output gradient of 1.
  void add_gradients(std::span<const Tensor> operands, int operand, const Tensor& gradients,
                     std::span<double> errors = {});

  // What has been added since the last time.
  UlpTally take_forward();
  UlpTally take_backward();

  // Otherwise each input costs some microseconds.
  bool is_screened() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace opdiff
