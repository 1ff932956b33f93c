// What can be said of a case from its line alone.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "case/case.h"

namespace opdiff {

// Nothing for a line that does not parse, or a row of a case table.
std::optional<Case> try_parse(std::string_view text);

// That of the first floating-point tensor, or else of the first tensor; empty without tensors.
std::string_view main_dtype(const Case& call);
bool has_empty_tensor(const Case& call);

// Phrases such as "float16", "a zero dimension" and "axis=-1", the likeliest causes first.
std::vector<std::string> traits_of(const Case& call);
bool is_of_dtype_or_spelling(std::string_view trait);

}  // namespace opdiff
