#pragma once

#include <memory>

#include "table/sheet.h"

struct zip;

namespace opdiff {

// A zip file in memory. Nothing is written to disk. Everything throws UserError.
class ZipFile {
 public:
  // `bytes` must outlive it. What is read is taken from `allowance`.
  ZipFile(const std::string& bytes, std::string name, size_t& allowance);

  const std::string& name() const { return name_; }
  std::vector<std::string> members() const;
  bool has(const std::string& member) const;
  std::string read(const std::string& member) const;

 private:
  std::string name_;
  size_t* allowance_;
  std::shared_ptr<zip> zip_;
};

// The rows of one sheet of an xlsx file. A formula gives its stored result.
std::vector<SheetRow> read_workbook(const ZipFile& archive, const std::string& sheet);

}  // namespace opdiff
