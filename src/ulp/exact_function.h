// An element-wise call as a function of numbers, by the exact reference.
#pragma once

#include <functional>
#include <span>

#include "base/json.h"
#include "exact/quad.h"
#include "exec/backend.h"

namespace opdiff {

struct ExactAnswer {
  int parts = 1;  // of a value
  std::vector<exact::Quad> values;
  // For each operand, laid out as it is: the derivative of the values' real parts.
  std::vector<std::vector<exact::Quad>> slopes;
  // The operators that the reference applied, for `formula_from`. Null if other inputs might have
  // taken another way.
  Json trace;
};

// Takes flat operands of one length, with floats in 64 bits. Throws Refusal.
using ExactFunction = std::function<ExactAnswer(std::span<const Tensor> operands, bool slopes)>;

// Every tensor of the call is an operand, whatever its shape. The operation must outlive the
// result.
ExactFunction exact_function(Operation& operation, const Case& call);

}  // namespace opdiff
