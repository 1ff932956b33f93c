#pragma once

#include <string>

#include "case/case.h"

namespace opdiff {

// The one spelling of a case, the way tracers write it. Ids and inputs derive from this text, so
// spaces and quotes in a file change neither, and this spelling can never change.
std::string print_case(const Case& call);
std::string print_value(const Value& value, const Case& call);

// A float as Python's repr writes it, with math.inf and nan.
std::string float_text(double value);

}  // namespace opdiff
