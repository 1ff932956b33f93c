// The clauses that a statement need not have: docs/operators.md, "Defaults".
#pragma once

#include "generate/statement.h"

namespace opdiff {

bool is_axis(const ApiParameter& parameter);
bool accepts(const ApiParameter& parameter, std::string_view type);

// These give formulas.
std::string usual_dtypes(const ApiDescription& api, const std::string& otherwise);
// The brackets of a tensor of which nothing is known.
std::string any_tensor(const ApiDescription& api);
// For a parameter that is no tensor. Empty if nothing is known.
std::string setting_text(const ApiParameter& parameter);

// Unless the name has one.
void add_clause(CallForm& form, const std::string& name, std::string_view text,
                bool always = false);

// Gives T, I and every parameter a clause. False if nothing tells of one that is required.
bool add_defaults(const ApiDescription& api, const ApiSignature& signature, CallForm& form);

}  // namespace opdiff
