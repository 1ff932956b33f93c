// Accepted findings: the file of --known. docs/ci.md gives its format.
#pragma once

#include <map>
#include <unordered_map>

#include "report/groups.h"
#include "report/pattern_index.h"

namespace opdiff {

class Known {
 public:
  using Patterns = std::map<std::string, std::vector<std::string>, std::less<>>;  // by field
  struct Entry {
    std::string place;  // "known.yaml:12"
    std::string reason;
    Patterns patterns;  // for the outcome; those that choose the rows are its scope's
    size_t scope = 0;
    int64_t matched = 0;
  };

  Known() = default;
  // These throw a UserError that names the file and the line.
  Known(std::string name, std::string text);
  static Known read(const std::string& file);
  // That of `file` if it is not empty, and otherwise the one that the store's run was given.
  static Known of(const Store& store, const std::string& file = "");

  void save_in(Store& store) const;

  // The reason of the first entry that accepts the row, or empty. Counts for every entry. Each of a
  // row's failures must be accepted, and `visit` gets each of a finding's with its own reason.
  using Visit = std::function<void(const Row& failure, const std::string& reason)>;
  const std::string& match(const Row& row, const Visit& visit = {});
  const std::vector<Entry>& entries() const { return entries_; }
  // The judged rows of its API, check, case and dtypes.
  int64_t concerned(const Entry& entry) const { return scopes_[entry.scope].concerned; }

 private:
  // The rows that some entries are about. A row meets only the scopes that the indexes offer, so
  // its cost does not grow with the file.
  struct Scope {
    Patterns patterns;
    PatternIndex by_message;  // its entries
    int64_t concerned = 0;
  };
  void add_scope(Patterns patterns);
  std::vector<size_t> scopes_for(const Row& row) const;
  const std::string& match_outcome(const std::vector<size_t>& scopes, const Outcome& outcome);

  std::string name_;
  std::string text_;
  std::vector<Entry> entries_;
  std::vector<Scope> scopes_;
  std::unordered_multimap<std::string, size_t> by_id_;
  PatternIndex by_case_;
  PatternIndex by_api_;
};

// Entries that accept the examples of these groups, failing as they do, and no other case. A
// group's label, if any, is its reason. With `any_case` they accept other cases that fail so too.
std::string known_file_for(const std::vector<Group>& groups, const std::string& reason,
                           bool any_case = false);

}  // namespace opdiff
