// The columns of a case table, and how the text in each is read.
#pragma once

#include "case/literal.h"

namespace opdiff {

// A header's cell as a column's name: "API Name" is api_name.
std::string column_name(std::string_view cell);
bool is_known_column(std::string_view column);
// Whether it only describes or selects a row.
bool is_label(std::string_view column);
// The column that an unknown name was probably meant to be, or nothing.
std::string_view near_column(std::string_view name);
// A value where the column holds values, else the text. Throws RowError.
Literal read_cell(const std::string& column, const std::string& text, bool decimal_comma);

}  // namespace opdiff
