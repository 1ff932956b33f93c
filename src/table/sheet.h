// A table's file as rows of text, however it was saved: CSV in any usual encoding and with any
// usual separator, xlsx, or a zip of those.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace opdiff {

// For one file, and for all that a zip or a workbook unpacks to.
inline constexpr size_t kLargestTable = size_t{256} << 20;

struct SheetRow {
  int64_t number;                  // as a spreadsheet counts
  std::vector<std::string> cells;  // trimmed
};

struct Sheet {
  std::string name;  // for messages
  std::vector<std::string> header;
  std::vector<SheetRow> rows;  // those below the header that are not blank
  bool decimal_comma = false;  // possible, since the comma is not the separator
};

// A header's cell as a column's name: "API Name" is api_name.
std::string column_name(std::string_view cell);
// Whether the start of a text has a table's header.
bool has_header(std::string_view text);

// `sheet` chooses in a workbook; empty: the first. Throws UserError.
std::vector<Sheet> read_sheets(const std::string& bytes, const std::string& name,
                               const std::string& sheet = "");

}  // namespace opdiff
