// The columns of a case table, and how the text in each is read.
#pragma once

#include "case/literal.h"

namespace opdiff {

bool is_known_column(std::string_view column);
// A value where the column holds values, else the text. Throws RowError.
Literal read_cell(const std::string& column, const std::string& text, bool decimal_comma);

}  // namespace opdiff
