// An API's forms of call, with a clause for all that they mention.
#pragma once

#include "generate/statement.h"

namespace opdiff {

struct FormParameter {
  ApiParameter facts;   // under the statement's name for it
  std::string keyword;  // as a line spells it
  Formula usual;        // what its name stands for when it is left out
  bool may_omit = false;
};

struct CompleteForm {
  CallForm statement;
  std::vector<FormParameter> parameters;
  std::string receiver;  // the parameter that an in-place form updates
  std::vector<uint64_t> extent_sites;
};

// Throws ParseError or StatementFault. There may be none, if nothing tells of a required argument.
std::vector<CompleteForm> complete_forms(const ApiDescription& api);

}  // namespace opdiff
