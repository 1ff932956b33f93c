#pragma once

#include "exec/trial.h"

namespace opdiff {

// An output (forward) or an input's gradient (backward).
struct ResultIndex {
  Stage stage;
  size_t index;
};

// Answers the default standard's queries by running a baseline again in float64. Nothing runs
// until it is asked for, and each run serves every tensor of the case.
class WideReruns {
 public:
  // The subject's trial supplies the output gradients' dtypes and any choices to follow.
  WideReruns(const Context& context, Backend& baseline, const Trial& subject)
      : context_(context), baseline_(baseline), subject_(subject) {}

  std::optional<Tensor> exact(ResultIndex which);
  // To all inputs, or to `only` one.
  std::optional<Tensor> sensitivity(ResultIndex which, std::optional<size_t> only = {});
  // Per element, the rounding error of the float64 result itself, in units of its epsilon.
  std::optional<Tensor> noise(ResultIndex which);
  // Results with every input moved to either side by about `size`, relative above 1.
  std::vector<Tensor> nearby(ResultIndex which, double size);
  // The result with the call's numbers rounded to `dtype`, as a kernel may round them. Nothing if
  // that changes none.
  std::optional<Tensor> with_rounded_numbers(ResultIndex which, DType dtype) const;
  // Results with the subnormal inputs at zero, and at the smallest normal number.
  std::vector<Tensor> flushed(ResultIndex which);

 private:
  // With every input and output gradient x replaced by x(1 + size * u), for random u of rms 1.
  struct Shake {
    int probe = 0;
    double size = 0;
    bool moves_all = false;      // no u is near 0, and a small x moves as far as 1 does
    bool flushes = false;        // subnormal x go down in probe 0, and up in any other
    std::optional<size_t> only;  // the one input that moves
  };

  double bytes() const;
  Trial start(Shake shake) const;
  // The rms of measure(step, double step) over a few shakes like `first` and twice as large.
  template <class Measure>
  std::optional<Tensor> probe(ResultIndex which, Shake first, Measure measure);
  std::vector<Tensor> results(ResultIndex which, std::initializer_list<Shake> shakes);
  std::optional<Tensor> read(Trial& trial, ResultIndex which, Shake shake) const;

  const Context& context_;
  Backend& baseline_;
  const Trial& subject_;
  std::optional<Trial> exact_;
};

}  // namespace opdiff
