// A table's file as a stream of rows of text, however it was saved: CSV in any usual encoding and
// with any usual separator, xlsx, or a zip of those.
#pragma once

#include "table/csv.h"

namespace opdiff {

struct Sheet {
  std::string name;  // for messages
  SheetRow header;
  bool decimal_comma = false;  // possible, since the comma is not the separator
};

struct SheetVisitor {
  std::function<void(const Sheet&)> start;
  // Those below the header that are not blank.
  std::function<void(const Sheet&, const SheetRow&)> row;
  // What the user should know of the choice of sheets.
  std::function<void(const std::string&)> note;
};

// Whether the start of a text has a table's header.
bool has_header(std::string_view text);

// `sheet` chooses in a workbook; empty: the first visible one with a header. Throws UserError.
void read_sheets(const Rereadable& bytes, const std::string& name, const std::string& sheet,
                 const SheetVisitor& visitor);

}  // namespace opdiff
