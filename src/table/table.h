// A case table's rows, each as a case line or as the reason why it has none.
#pragma once

#include "case/line_reader.h"
#include "case/literal.h"
#include "table/sheet.h"

namespace opdiff {

struct TableEntry {
  std::string file;
  int64_t number = 0;
  Literal texts{Literal::dict};  // the cells that are not empty, as written, by column
  std::string name;              // unique in the table
  std::string line;              // for a bad row, one that does not parse
  bool enabled = true;
  int64_t priority = 0;
  std::string reason;     // for a bad row, TTK's word
  std::string complaint;  // and its place, column and cause
};

struct Table {
  std::vector<std::string> columns;
  std::vector<TableEntry> entries;
};

// The columns that a result file adds to the table's, in order, from testcase_name on. They are
// no part of a case, so a result file can be run as a table.
const std::vector<std::string>& result_columns();

Table read_table(const std::vector<Sheet>& sheets);
// "-" is standard input. Throws UserError.
Table read_table(const std::string& path, const std::string& sheet = "");

// By its extension, or else by its header.
bool is_table(const std::string& path);
// Visits the enabled rows.
void read_table_lines(const std::string& path, const LineVisitor& visit);

}  // namespace opdiff
