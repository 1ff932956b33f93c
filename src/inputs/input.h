#pragma once

#include <optional>

#include "case/case.h"
#include "inputs/fill.h"

namespace opdiff {

// One tensor of a case, as the means to make it. Each side gets a buffer of its own, so that
// neither can alter what the other sees, and no third copy is kept.
struct Input {
  TensorSpec spec;
  Recipe recipe;
  Key key = 0;
  std::optional<Tensor> values;  // if given, they replace the recipe

  Tensor make() const;
  // Whether `tensor` still has the shape, the dtype and the bits that make() gives.
  bool matches(const Tensor& tensor) const;
};

}  // namespace opdiff
