#include "table/csv.h"

#include <csv.h>
#include <fmt/format.h>

#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace opdiff {
namespace {

class CsvReader {
 public:
  CsvReader(char separator, const std::string& name) : name_(name) {
    csv_init(&parser_, kOptions);
    csv_set_delim(&parser_, separator);
    csv_set_blk_size(&parser_, 1 << 16);
  }
  CsvReader(const CsvReader&) = delete;
  ~CsvReader() { csv_free(&parser_); }

  // Takes some of the text. An empty one is the end.
  void feed(std::string_view& text) {
    if (text.empty()) {
      broken_ = csv_fini(&parser_, on_cell, on_row, this) != 0;
      return;
    }
    const size_t taken = csv_parse(&parser_, text.data(), text.size(), on_cell, on_row, this);
    text.remove_prefix(taken);
    if (text.empty()) return;
    if (csv_error(&parser_) != CSV_EPARSE) throw std::bad_alloc();
    broken_ = parser_.quoted != 0;
    if (broken_) return;
    // A quote inside a bare cell, as in {"dim":0}, is text.
    csv_set_opts(&parser_, kOptions & ~CSV_STRICT);
    text.remove_prefix(csv_parse(&parser_, text.data(), 1, on_cell, on_row, this));
    csv_set_opts(&parser_, kOptions);
  }

  // Visits the rows that have ended. Nothing may be thrown from within libcsv, so they wait here.
  bool drain(const RowVisitor& visit) {
    for (const auto& [row, bytes] : std::exchange(ended_, {})) {
      check_row_limits(name_, row.number, row.cells.size(), bytes);
      if (!visit(row)) return false;
    }
    if (broken_) {
      refuse_row(name_, row_.number,
                 "a double quote is never closed, or text follows it; inside quotes, write \"\"");
    }
    // The row after the last line end is not there yet.
    check_row_limits(name_, row_.number - (columns_ + parser_.entry_pos == 0), row_.cells.size(),
                     bytes_ + parser_.entry_pos);
    return true;
  }

 private:
  // Strict, because a stray quote would otherwise swallow the rows after it.
  static constexpr int kOptions = CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL;

  static void on_cell(void* data, size_t size, void* reader) {
    auto& self = *static_cast<CsvReader*>(reader);
    const std::string_view cell = trim({static_cast<const char*>(data), size});
    ++self.columns_;
    self.bytes_ += size + 1;
    if (cell.empty()) return;
    self.row_.cells.resize(std::min(self.columns_, kMostColumns + 1));
    self.row_.cells.back() = cell;
  }

  static void on_row(int end, void* reader) {
    auto& self = *static_cast<CsvReader*>(reader);
    const bool after_return = std::exchange(self.last_end_, end) == '\r';
    if (after_return && end == '\n' && self.columns_ == 0) return;
    if (!self.row_.cells.empty()) {
      self.ended_.emplace_back(
          SheetRow{self.row_.number, std::exchange(self.row_.cells, {}), self.columns_},
          self.bytes_);
    }
    ++self.row_.number;
    self.columns_ = self.bytes_ = 0;
  }

  const std::string& name_;
  csv_parser parser_ = {};
  std::vector<std::pair<SheetRow, size_t>> ended_;
  SheetRow row_{1};
  size_t columns_ = 0;
  size_t bytes_ = 0;
  int last_end_ = 0;
  bool broken_ = false;
};

}  // namespace

void refuse_row(const std::string& name, int64_t row, std::string_view cause) {
  throw UserError(fmt::format("{}: row {}: {}", name, row, cause));
}

void check_row_limits(const std::string& name, int64_t row, size_t columns, size_t bytes) {
  if (row > kMostRows) {
    throw UserError(fmt::format("{} has more than {} rows, blank ones included; split it", name,
                                with_commas(kMostRows)));
  }
  if (columns > kMostColumns)
    refuse_row(name, row, fmt::format("more than {} columns", with_commas(kMostColumns)));
  if (bytes > kLongestRow) {
    refuse_row(name, row,
               fmt::format("longer than {} MiB; is a double quote left open?", kLongestRow >> 20));
  }
}

void read_csv(const TextSource& text, char separator, const std::string& name,
              const RowVisitor& visit) {
  CsvReader reader(separator, name);
  for (bool last = false; !last;) {
    std::string piece = text();
    last = piece.empty();
    // DOS tools end a file with Ctrl-Z.
    if (piece.ends_with('\x1a')) piece.back() = ' ';
    std::string_view rest = piece;
    do {
      reader.feed(rest);
      if (!reader.drain(visit)) return;
    } while (!rest.empty());
  }
}

}  // namespace opdiff
