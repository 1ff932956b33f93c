#include "table/table.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "case/parser.h"
#include "case/printer.h"
#include "case/scanner.h"
#include "table/columns.h"
#include "table/row.h"

namespace opdiff {
namespace {

bool is_result_column(const std::string& column) {
  return std::count(result_columns().begin() + 2, result_columns().end(), column) > 0;
}

// Undoes the apostrophe that keeps a cell from being a formula.
std::string unguarded(const std::string& cell) {
  const bool guarded = cell.size() > 1 && cell[0] == '\'' && contains("=+-@", cell.substr(1, 1));
  return guarded && std::count(cell.begin(), cell.end(), '\'') % 2 == 1 ? cell.substr(1) : cell;
}

class TableReader {
 public:
  void add(const Sheet& sheet) {
    std::vector<std::string> columns;
    for (const std::string& cell : sheet.header) {
      const std::string name = column_name(cell);
      // A TestSpec may ask for other columns by their exact names.
      columns.push_back(is_known_column(name) || is_result_column(name) ? name : cell);
      if (!name.empty() &&
          std::count(table_.columns.begin(), table_.columns.end(), columns.back()) == 0) {
        table_.columns.push_back(columns.back());
      }
    }
    for (const SheetRow& row : sheet.rows) add(sheet, columns, row);
  }

  Table finish() { return std::move(table_); }

 private:
  void add(const Sheet& sheet, const std::vector<std::string>& columns, const SheetRow& row) {
    TableEntry entry{sheet.name, row.number};
    bool surplus = false;
    for (size_t i = 0; i < row.cells.size(); ++i) {
      if (row.cells[i].empty()) continue;
      surplus |= i >= columns.size();
      if (i < columns.size() && !columns[i].empty())
        entry.texts.set(columns[i], unguarded(row.cells[i]));
    }
    const std::string& api = entry.texts["api_name"].text;
    // A comment, or the fence of a table that was copied from Markdown.
    if (api.empty() && (row.cells[0].starts_with('#') || row.cells[0].starts_with("```"))) return;
    entry.name = unique_name(entry.texts["testcase_name"].text, api);
    try {
      read_selection(entry, sheet.decimal_comma);
      if (surplus) {
        throw RowError(kAmbiguous, std::to_string(columns.size() + 1),
                       "it has no name; a cell with commas needs double quotes");
      }
      entry.line = print_case(row_as_case(cells_of(entry, sheet.decimal_comma)));
      parse_case(entry.line);
    } catch (const RowError& error) {
      refuse(entry, error.reason, error.what());
    } catch (const ParseError& error) {
      refuse(entry, kAmbiguous, error.what());
    }
    table_.entries.push_back(std::move(entry));
  }

  // First, so that a row with a bad cell can still be left out.
  static void read_selection(TableEntry& entry, bool decimal_comma) {
    if (const Literal& text = entry.texts["is_enabled"]; !text.is_none()) {
      entry.enabled = read_cell("is_enabled", text.text, decimal_comma).is_true();
    }
    if (const Literal& text = entry.texts["priority"]; !text.is_none()) {
      entry.priority = read_cell("priority", text.text, decimal_comma).as_integer();
    }
  }

  // Sorted, so that a case does not depend on the order of the columns.
  static Literal cells_of(const TableEntry& entry, bool decimal_comma) {
    std::map<std::string, Literal> sorted;
    for (size_t i = 0; i < entry.texts.items.size(); i += 2) {
      const std::string& column = entry.texts.items[i].text;
      if (!is_result_column(column))
        sorted[column] = read_cell(column, entry.texts.items[i + 1].text, decimal_comma);
    }
    sorted.erase("testcase_name");
    Literal cells;
    cells.set("testcase_name", entry.name);
    for (auto& [column, value] : sorted) cells.set(column, std::move(value));
    return cells;
  }

  static void refuse(TableEntry& entry, std::string_view reason, std::string_view cause) {
    entry.reason = reason;
    entry.complaint = printable(fmt::format("{}: row {} ({}): {}", entry.file, entry.number,
                                            shorten(entry.name, 120), cause));
    entry.line =
        fmt::format("{} @ {}", Scanner(entry.texts["api_name"].text).word(), repr(entry.name));
  }

  std::string unique_name(const std::string& given, const std::string& api) {
    const std::string name =
        given.empty() ? fmt::format("auto_testcase_name_{}", table_.entries.size() + 1) : given;
    std::string unique = name;
    while (!repeats_.emplace(unique, 0).second)
      unique = fmt::format("{}_{}_dup{}", name, api, ++repeats_[name]);
    return unique;
  }

  Table table_;
  std::map<std::string, int> repeats_;
};

}  // namespace

const std::vector<std::string>& result_columns() {
  static const std::vector<std::string> columns = [] {
    std::vector<std::string> all = {"testcase_name", "api_name", "precision_status"};
    for (const char* leg : {"eager", "graph_cst", "graph_dyn", "graph_aclgraph"}) {
      for (const char* part :
           {"precision", "device_perf_us", "cpu_perf_us", "kernel_count", "kernel_details"}) {
        all.push_back(fmt::format("{}_{}", leg, part));
      }
    }
    all.insert(all.end(), {"precision_metrics", "batch_consistency_id", "deterministic_status",
                           "xpu_metrics", "npu_memory", "golden_device_perf_us",
                           "golden_kernel_count", "golden_kernel_details", "golden_source"});
    return all;
  }();
  return columns;
}

Table read_table(const std::vector<Sheet>& sheets) {
  TableReader reader;
  for (const Sheet& sheet : sheets) reader.add(sheet);
  return reader.finish();
}

Table read_table(const std::string& path, const std::string& sheet) {
  std::error_code error;
  if (const auto size = std::filesystem::file_size(path, error); !error && size > kLargestTable) {
    throw UserError(fmt::format("{} is larger than {} MiB", path, kLargestTable >> 20));
  }
  return read_table(read_sheets(read_file(path == "-" ? "/dev/stdin" : path), path, sheet));
}

bool is_table(const std::string& path) {
  const std::string extension = lower_case(std::filesystem::path(path).extension().string());
  for (const char* known : {".xlsx", ".xlsm", ".xls", ".zip"}) {
    if (extension == known) return true;
  }
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  return extension == ".csv" || extension == ".tsv" || has_header(open_text(path)());
}

void read_table_lines(const std::string& path, const LineVisitor& visit) {
  for (const TableEntry& entry : read_table(path).entries) {
    if (entry.enabled) visit({entry.file, entry.number, entry.line, entry.complaint});
  }
}

}  // namespace opdiff
