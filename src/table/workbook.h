#pragma once

#include "table/archive.h"
#include "table/csv.h"

namespace opdiff {

// An xlsx file. Only its shared strings are held in memory. Everything throws UserError.
class Workbook {
 public:
  struct Page {
    std::string name;
    bool hidden = false;
    std::string member;
  };

  explicit Workbook(const ZipFile& archive);

  const std::vector<Page>& pages() const { return pages_; }
  // Visits the page's rows each time it is called. A formula gives its stored result, and a merged
  // cell serves each of its rows.
  std::function<void(const RowVisitor&)> open(const Page& page) const;

 private:
  void read_pages();
  void read_strings();

  const ZipFile& archive_;
  std::vector<Page> pages_;
  std::string strings_;
  std::vector<uint32_t> string_starts_ = {0};
};

}  // namespace opdiff
