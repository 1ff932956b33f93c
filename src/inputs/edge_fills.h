// Other values for a case's tensors, one fill after another. docs/checks.md lists them.
#pragma once

#include <functional>
#include <string>

#include "inputs/input.h"

namespace opdiff {

struct EdgeFill {
  std::string name;  // completes "with ..."
  std::vector<Input> inputs;
  bool refusable = false;  // it holds values that an operator may refuse
  bool has_ties = false;   // many equal values, among which a gradient may go anywhere
};

// An input that may take any value, and its parameter's name.
struct FreeInput {
  size_t index;
  std::string name;
};

// Returns false to stop.
using FillVisitor = std::function<bool(EdgeFill)>;

// For an element-wise operator: every special value, crossed with the second operand's, in the
// vector body and in the scalar tail.
void element_wise_fills(const std::vector<Input>& inputs, const std::vector<FreeInput>& free,
                        bool tame, const FillVisitor& visit);

// For any other: one kind of special value at a time among typical ones, so that it cannot drown
// the others.
void sparse_fills(const std::vector<Input>& inputs, const std::vector<FreeInput>& free,
                  const FillVisitor& visit);

}  // namespace opdiff
