// The clauses that a statement need not have: docs/operators.md, "Defaults".
#pragma once

#include "generate/statement.h"

namespace opdiff {

bool is_axis(const ApiParameter& parameter);

// Adds clauses that generalise the example. False if it does not fit the signature.
bool add_example(const ApiDescription& api, const std::string& example,
                 const ApiSignature& signature, CallForm& form);

// Gives T, I and every parameter a clause. False if nothing tells of one that is required.
bool add_defaults(const ApiDescription& api, const ApiSignature& signature, CallForm& form);

}  // namespace opdiff
