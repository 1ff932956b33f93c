#include "table/sheet.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "case/text_source.h"
#include "table/archive.h"

namespace opdiff {
namespace {

constexpr std::string_view kSeparators = ",;\t|";
constexpr size_t kHeaderWithin = 1 << 16;

struct Records {
  std::vector<SheetRow> rows;
  int64_t unclosed = 0;  // the row of a quote that does not end where a cell does
};

Records split_records(std::string_view text, char separator) {
  Records records;
  SheetRow row{1};
  const std::string ends = {separator, '\n', '\r'};
  for (size_t at = 0; at <= text.size(); ++at) {
    size_t end = std::min(text.find_first_of(ends, at), text.size());
    std::string cell(trim(text.substr(at, end - at)));
    if (cell.starts_with('"')) {
      cell.clear();
      bool closed = false;
      for (at = text.find('"', at) + 1; at < text.size(); ++at) {
        closed = text[at] == '"' && !text.substr(++at).starts_with('"');
        if (closed) break;
        cell += text[at];
      }
      end = std::min(text.find_first_of(ends, at), text.size());
      const std::string_view after = trim(text.substr(at, end - at));
      // Such a quote has swallowed the rows that follow it.
      const bool runaway = !after.empty() && cell.find_first_of("\r\n") != std::string::npos;
      if ((!closed || runaway) && records.unclosed == 0) records.unclosed = row.number;
      cell = std::string(trim(cell)).append(after);
    }
    row.cells.push_back(std::move(cell));
    at = end;
    if (at < text.size() && text[at] == separator) continue;
    if (text.substr(at).starts_with("\r\n")) ++at;
    records.rows.push_back(std::exchange(row, {row.number + 1}));
  }
  return records;
}

bool is_header(const SheetRow& row) {
  return std::any_of(row.cells.begin(), row.cells.end(),
                     [](const std::string& cell) { return column_name(cell) == "api_name"; });
}

// The one that gives the widest header.
std::optional<char> find_separator(std::string_view text) {
  std::optional<char> best;
  size_t widest = 0;
  for (const char separator : kSeparators) {
    const auto rows = split_records(text.substr(0, kHeaderWithin), separator).rows;
    const auto header = std::find_if(rows.begin(), rows.end(), is_header);
    if (header == rows.end() || header->cells.size() <= widest) continue;
    widest = header->cells.size();
    best = separator;
  }
  return best;
}

[[noreturn]] void no_header(const std::string& name) {
  throw UserError(name + " is not a case table: no row has the column name api_name");
}

Sheet below_header(std::vector<SheetRow> rows, const std::string& name, bool decimal_comma) {
  const auto header = std::find_if(rows.begin(), rows.end(), is_header);
  if (header == rows.end()) no_header(name);
  Sheet sheet{name, header->cells, {}, decimal_comma};
  std::set<std::string> seen;
  for (const std::string& cell : sheet.header) {
    if (!cell.empty() && !seen.insert(column_name(cell)).second) {
      throw UserError(
          fmt::format("{}: row {}: the column {} is repeated", name, header->number, cell));
    }
  }
  for (auto row = header + 1; row != rows.end(); ++row) {
    const bool blank = std::all_of(row->cells.begin(), row->cells.end(),
                                   [](const auto& cell) { return cell.empty(); });
    // Files that were joined repeat their header.
    if (!blank && row->cells != sheet.header) sheet.rows.push_back(std::move(*row));
  }
  return sheet;
}

std::string as_utf8(const std::string& bytes, const std::string& name, size_t& allowance) {
  const TextSource source =
      decode_text([rest = bytes]() mutable { return std::exchange(rest, {}); }, name);
  std::string text;
  for (std::string piece; !(piece = source()).empty(); text += piece) {
    if (piece.size() > allowance)
      throw UserError(fmt::format("{} unpacks to more than {} MiB", name, kLargestTable >> 20));
    allowance -= piece.size();
  }
  if (text.ends_with('\x1a')) text.pop_back();
  if (text.starts_with("\ufeff")) return valid_utf8(text.substr(3));
  if (valid_utf8(text) == text) return text;
  // What Excel writes on Chinese and on Western systems.
  for (const char* encoding : {"GB18030", "CP1252"}) {
    if (auto converted = to_utf8(text, encoding)) return *converted;
  }
  throw UserError(name + " is not UTF-8, UTF-16 or GBK text; save it as CSV UTF-8");
}

Sheet read_csv(const std::string& bytes, const std::string& name, size_t& allowance) {
  if (bytes.starts_with("\xd0\xcf\x11\xe0")) {
    throw UserError(name + " is an old or a password-protected Excel file; save it as xlsx or CSV");
  }
  const std::string text = as_utf8(bytes, name, allowance);
  const auto separator = find_separator(text);
  if (!separator) no_header(name);
  Records records = split_records(text, *separator);
  if (records.unclosed != 0) {
    throw UserError(
        fmt::format("{}: row {}: a double quote is never closed", name, records.unclosed));
  }
  return below_header(std::move(records.rows), name, *separator != ',');
}

bool is_table_member(const std::string& member) {
  const std::string name = lower_case(member);
  if (name.starts_with("__macosx/") || name.substr(name.rfind('/') + 1).starts_with('.'))
    return false;
  return name.ends_with(".csv") || name.ends_with(".tsv") || name.ends_with(".xlsx");
}

void read_into(std::vector<Sheet>& sheets, const std::string& bytes, const std::string& name,
               const std::string& sheet, size_t& allowance, bool nested) {
  if (!bytes.starts_with("PK\3\4") && !bytes.starts_with("PK\5\6")) {
    if (!sheet.empty()) throw UserError(name + " is not a workbook, so it has no sheet " + sheet);
    // A member's bytes were counted when it was unpacked.
    if (nested) allowance += bytes.size();
    sheets.push_back(read_csv(bytes, name, allowance));
    return;
  }
  const ZipFile archive(bytes, name, allowance);
  if (archive.has("xl/workbook.xml")) {
    sheets.push_back(below_header(read_workbook(archive, sheet), name, true));
    return;
  }
  const size_t before = sheets.size();
  for (const std::string& member : archive.members()) {
    if (nested || !is_table_member(member)) continue;
    read_into(sheets, archive.read(member), fmt::format("{}/{}", name, member), sheet, allowance,
              true);
  }
  if (sheets.size() == before) throw UserError(name + " holds no CSV or xlsx file");
}

}  // namespace

std::string column_name(std::string_view cell) {
  std::string name;
  for (cell = trim(cell); !cell.empty();) {
    const size_t space = leading_space(cell);
    if (space == 0 && cell[0] != '-') {
      name += cell[0];
    } else if (!name.ends_with('_')) {
      name += '_';
    }
    cell.remove_prefix(std::max<size_t>(space, 1));
  }
  return lower_case(name);
}

bool has_header(std::string_view text) { return find_separator(text).has_value(); }

std::vector<Sheet> read_sheets(const std::string& bytes, const std::string& name,
                               const std::string& sheet) {
  std::vector<Sheet> sheets;
  size_t allowance = kLargestTable;
  read_into(sheets, bytes, name, sheet, allowance, false);
  return sheets;
}

}  // namespace opdiff
