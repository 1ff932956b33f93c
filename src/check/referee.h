#pragma once

#include "check/arbiter.h"
#include "compare/standard.h"

namespace opdiff {

// Two tensors to be judged, and where they come from.
struct Dispute {
  Slot slot;
  const Tensor& actual;
  const Tensor& expected;
  const Trial& subject;
  const Trial& baseline;
  const Appeal& appeal;
  Arbiter* arbiter;  // may be null
};

// Rules that replace the default standard for inputs that it was not made for.
class Referee {
 public:
  virtual ~Referee() = default;
  // Given both forward passes.
  virtual bool judges_gradients(const Trial& subject, const Trial& baseline) const = 0;
  // What is worth saying, with or without a disagreement, is added to `remark`.
  virtual std::optional<Disagreement> judge(const Dispute& dispute, std::string& remark) const = 0;
};

}  // namespace opdiff
