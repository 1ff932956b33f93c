// From an example, which is one legal call, to clauses for the calls that are surely like it.
#pragma once

#include "generate/statement.h"

namespace opdiff {

// False if the example does not fit the signature.
bool add_example(const ApiDescription& api, const ApiExample& example,
                 const ApiSignature& signature, CallForm& form);

}  // namespace opdiff
