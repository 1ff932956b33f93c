// Accepted findings: the file of --known. docs/ci.md gives its format.
#pragma once

#include <map>
#include <unordered_map>

#include "report/groups.h"

namespace opdiff {

class Known {
 public:
  struct Entry {
    std::string place;  // "known.yaml:12"
    std::string reason;
    std::map<std::string, std::vector<std::string>, std::less<>> patterns;  // by field
    int64_t concerned = 0;  // rows of its API, check, case and dtypes that were judged
    int64_t matched = 0;
  };

  Known() = default;
  // These throw a UserError that names the file and the line.
  Known(std::string name, std::string text);
  static Known read(const std::string& file);
  // That of `file` if it is not empty, and otherwise the one that the store's run was given.
  static Known of(const Store& store, const std::string& file = "");

  void save_in(Store& store) const;

  // The reason of the first entry that accepts the row, or empty. Counts for every entry.
  const std::string& match(const Row& row);
  const std::vector<Entry>& entries() const { return entries_; }

 private:
  const std::vector<size_t>& entries_for(const Row& row);

  std::string name_;
  std::string text_;
  std::vector<Entry> entries_;
  std::unordered_map<std::string, std::vector<size_t>> by_api_;
};

// Entries that accept these groups, and little else. A group's label, if any, is its reason.
std::string known_file_for(const std::vector<Group>& groups, const std::string& reason);

}  // namespace opdiff
