// Rows, grouped by cause.
//
// A group keeps counts, one whole row and a few short examples, so memory follows the number of
// causes and not of rows. Messages that defeat `generalise` cannot undo that: beyond a limit, an
// operator's further causes fall together.
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "report/cause.h"
#include "store/store.h"

namespace opdiff {

struct Example {
  uint64_t id;
  std::string text;  // shortened
};

struct Group {
  Cause cause;
  std::string label;  // the caller's own distinction, such as the reason why it is accepted
  int64_t count = 0;
  Row smallest;                   // its id stands for the group
  double elements = 0;            // in the smallest case's inputs
  std::string note;               // the caller's remark on the smallest case
  std::vector<Example> examples;  // the first few
  std::set<std::string> apis;
  std::set<std::string> dtypes;     // of all their tensors
  std::vector<std::string> traits;  // that every case has
  // "float64 and axis=-1 (none of 30 passing cases)", or empty if nothing sets the cases apart.
  std::string contrast;
};

class Grouper {
 public:
  static constexpr int kMostCausesPerOperator = 64;

  // With `list_all`, every case is among its group's examples.
  explicit Grouper(bool list_all = false) : list_all_(list_all) {}

  // Returns the row's group as it now stands.
  const Group& add(const Row& row, const std::string& label = "", const std::string& note = "");
  // The worst first, and among equals the largest.
  std::vector<Group> ranked() &&;

 private:
  bool list_all_;
  std::map<std::pair<Cause, std::string>, Group> groups_;
  std::unordered_map<std::string, int> causes_by_operator_;
};

// Fills in each group's contrast from the passing cases of its operator and check.
void contrast_with_passes(const Store& store, std::vector<Group>& groups);

// "paddle.abs: mismatch (value) in forward, complex [compiled]".
std::string title_of(const Group& group);
// The smallest case's message in one line, with the site of a crash.
std::string gist_of(const Group& group);

}  // namespace opdiff
