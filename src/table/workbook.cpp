#include "table/workbook.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "table/xml.h"

namespace opdiff {
namespace {

constexpr size_t kMostPages = 1024;
constexpr size_t kMostStrings = 1 << 24;

[[noreturn]] void too_much(const std::string& name) {
  throw UserError(name + " holds too much to be a case table");
}

int64_t whole_or(std::string_view digits, int64_t otherwise) {
  uint32_t value = 0;
  return std::from_chars(digits.begin(), digits.end(), value).ec == std::errc() ? value : otherwise;
}

struct Address {
  size_t column = 0;  // from 1; 0 if not given
  int64_t row = 0;
};

// "B7".
Address address_of(std::string_view text) {
  Address address;
  for (; !text.empty() && text[0] >= 'A' && text[0] <= 'Z'; text.remove_prefix(1))
    address.column = std::min(address.column * 26 + (text[0] - 'A' + 1), kMostColumns + 1);
  address.row = whole_or(text, 0);
  return address;
}

// Gathers a string that is plain or in formatted runs, without its phonetic guides.
class RichText {
 public:
  void start(std::string_view element) { phonetic_ |= element == "rPh"; }
  void end(std::string_view element, const std::string& text) {
    if (element == "rPh") phonetic_ = false;
    if (element == "t" && !phonetic_ && text_.size() <= kLongestRow) text_ += text;
  }
  std::string take() {
    constexpr std::string_view kReturn = "_x000D_";
    std::string plain;
    size_t from = 0;
    for (size_t at = 0; (at = text_.find(kReturn, from)) != std::string::npos;) {
      plain.append(text_, from, at - from) += '\r';
      from = at + kReturn.size();
    }
    return plain.append(std::exchange(text_, {}), from);
  }

 private:
  std::string text_;
  bool phonetic_ = false;
};

// A merged range's value stands in its first cell. It serves the cells below, but not those beside
// it, which are other columns.
struct Merge {
  Address first;
  int64_t last_row;
};

std::vector<Merge> read_merges(const TextSource& xml, const std::string& name) {
  std::vector<Merge> merges;
  read_xml(
      xml, name, {[&](const XmlElement& element) {
        if (element.name != "mergeCell") return;
        const std::string_view range = element["ref"];
        const Merge merge{address_of(range), address_of(range.substr(range.find(':') + 1)).row};
        if (merge.first.column > 0 && merge.last_row > merge.first.row) merges.push_back(merge);
        if (std::ssize(merges) > kMostRows) too_much(name);
      }});
  std::sort(merges.begin(), merges.end(),
            [](const Merge& a, const Merge& b) { return a.first.row < b.first.row; });
  return merges;
}

class PageReader {
 public:
  using Strings = std::function<std::string(int64_t)>;

  PageReader(const std::string& name, const std::vector<Merge>& merges, Strings shared)
      : name_(name), merges_(merges), shared_(std::move(shared)) {}

  void start(const XmlElement& element) {
    inline_.start(element.name);
    if (element.name == "row") {
      row_ = {whole_or(element["r"], row_.number + 1)};
      column_ = bytes_ = 0;
      check_row_limits(name_, std::max(row_.number, ++rows_), 0, 0);
    } else if (element.name == "c") {
      const size_t stated = address_of(element["r"]).column;
      column_ = stated > 0 ? stated : column_ + 1;
      type_ = element["t"];
      value_.clear();
      formula_.clear();
    }
  }

  bool end(std::string_view element, const std::string& text, const RowVisitor& visit) {
    inline_.end(element, text);
    if (element == "v") value_ = text;
    if (element == "f") formula_ = '=' + text;
    if (element == "c") put(column_, trim(cell_text()));
    if (element != "row" || row_.cells.empty()) return true;
    fill_merged();
    return visit(row_);
  }

 private:
  std::string cell_text() {
    if (std::string text = inline_.take(); type_ == "inlineStr") return text;
    if (type_ == "s" && !value_.empty()) return shared_(whole_or(value_, -1));
    if (type_ == "b" && !value_.empty())
      return value_ == "1" || value_ == "true" ? "TRUE" : "FALSE";
    // A formula that was never calculated must not read as an empty cell.
    return value_.empty() && type_ != "str" ? formula_ : value_;
  }

  void put(size_t column, std::string_view text) {
    if (text.empty() || column == 0) return;
    bytes_ += text.size();
    check_row_limits(name_, row_.number, column, bytes_);
    // Shared strings, merges and far columns take more room here than in the file.
    total_ += text.size() + 8 * (column - std::min(column, row_.cells.size()));
    if (total_ > 2 * kLargestTable) too_much(name_);
    row_.cells.resize(std::max(row_.cells.size(), column));
    row_.cells[column - 1] = text;
  }

  void fill_merged() {
    for (; next_ < merges_.size() && merges_[next_].first.row <= row_.number; ++next_) {
      const auto& [first, last_row] = merges_[next_];
      if (first.row != row_.number || first.column > row_.cells.size()) continue;
      if (const std::string& text = row_.cells[first.column - 1]; !text.empty())
        serving_[first.column] = {last_row, text};
    }
    std::erase_if(serving_, [&](const auto& one) { return one.second.first < row_.number; });
    for (const auto& [column, merge] : serving_) put(column, merge.second);
  }

  const std::string& name_;
  const std::vector<Merge>& merges_;
  Strings shared_;
  size_t next_ = 0;
  std::map<size_t, std::pair<int64_t, std::string>> serving_;  // by column: last row and text
  SheetRow row_{0};
  int64_t rows_ = 0;
  size_t column_ = 0;
  size_t bytes_ = 0;
  size_t total_ = 0;
  std::string type_, value_, formula_;
  RichText inline_;
};

}  // namespace

Workbook::Workbook(const ZipFile& archive) : archive_(archive) {
  read_pages();
  read_strings();
}

void Workbook::read_pages() {
  std::map<std::string, size_t, std::less<>> by_id;
  read_xml(archive_.open("xl/workbook.xml")(), archive_.name(), {[&](const XmlElement& element) {
             if (element.name != "sheet") return;
             if (pages_.size() == kMostPages) too_much(archive_.name());
             by_id.emplace(element["id"], pages_.size());
             const std::string_view state = element["state"];
             pages_.push_back({std::string(element["name"]), !state.empty() && state != "visible"});
           }});
  read_xml(archive_.open("xl/_rels/workbook.xml.rels")(), archive_.name(),
           {[&](const XmlElement& element) {
             const auto page = by_id.find(element["Id"]);
             if (page == by_id.end()) return;
             const std::string target(element["Target"]);
             pages_[page->second].member =
                 target.starts_with('/') ? target.substr(1) : "xl/" + target;
           }});
}

void Workbook::read_strings() {
  const std::string member = "xl/sharedStrings.xml";
  if (!archive_.has(member)) return;
  RichText item;
  read_xml(archive_.open(member)(), archive_.name(),
           {[&](const XmlElement& element) { item.start(element.name); },
            [&](std::string_view element, const std::string& text) {
              item.end(element, text);
              if (element != "si") return true;
              string_starts_.push_back(strings_.append(item.take()).size());
              if (string_starts_.size() > kMostStrings || strings_.size() > kLargestTable)
                too_much(archive_.name());
              return true;
            }});
}

std::function<void(const RowVisitor&)> Workbook::open(const Page& page) const {
  const Rereadable xml = archive_.open(page.member);
  // The merges follow the rows in the file.
  return [this, xml, merges = read_merges(xml(), archive_.name())](const RowVisitor& visit) {
    PageReader reader(archive_.name(), merges, [&](int64_t i) -> std::string {
      if (i < 0 || i + 1 >= std::ssize(string_starts_)) return "#REF!";
      return strings_.substr(string_starts_[i], string_starts_[i + 1] - string_starts_[i]);
    });
    read_xml(xml(), archive_.name(),
             {[&](const XmlElement& element) { reader.start(element); },
              [&](std::string_view element, const std::string& text) {
                return reader.end(element, text, visit);
              }});
  };
}

}  // namespace opdiff
