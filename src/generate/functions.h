// The functions that a statement can call.
#pragma once

#include "generate/statement.h"

namespace opdiff {

class Drawing;

struct FunctionCall {
  Drawing& drawing;
  const Formula& formula;
  std::vector<Term> arguments;
};

struct StatementFunction {
  std::string_view name;
  size_t least_arguments;
  size_t most_arguments;
  Term (*apply)(FunctionCall&);
  bool draws_extents = false;
  bool repeats_first = false;  // it evaluates its first argument itself, and so does not get it
};

// Throws StatementFault unless there is one that takes so many arguments.
const StatementFunction& statement_function(std::string_view name, size_t arguments);
Term call_function(Drawing& drawing, const Formula& formula);

}  // namespace opdiff
