// What changed between two runs of the same cases. docs/reports.md gives the rules.
#pragma once

#include "report/known.h"
#include "report/terminal.h"

namespace opdiff {

enum class Change : uint8_t { failing, unchecked, grown, slower, different, known, fixed, checked };
inline constexpr std::array<std::string_view, 8> kChangeNames = {
    "failing", "unchecked", "grown", "slower", "different", "known", "fixed", "checked"};
constexpr const auto& names_of(Change) { return kChangeNames; }

class Diff {
 public:
  // A new finding that `known` accepts is a change of its own kind, unless its case had passed.
  Diff(const Store& before, const Store& after, Known known = {});

  // A group's label says what its cases were before.
  const std::vector<Group>& groups(Change change) const { return groups_[size_t(change)]; }
  int64_t count(Change change) const;
  // Rows that both runs have.
  int64_t shared() const { return shared_; }
  // What either run lacks, with its folder.
  const std::vector<std::string>& gaps() const { return gaps_; }

  void print(Terminal& terminal, size_t most_groups) const;

 private:
  std::vector<std::string> set_up_changes_;
  std::vector<std::string> gaps_;
  std::vector<std::string> warnings_;
  std::array<std::vector<Group>, kChangeNames.size()> groups_;
  int64_t shared_ = 0;
};

}  // namespace opdiff
