// Rows, grouped by cause.
//
// A group keeps counts, and one whole row and a few short examples for each of its symptoms, so
// memory follows the number of symptoms, and eight bytes a finding. Messages that defeat
// `generalise` cannot undo that: beyond a limit, an operator's further messages fall together.
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "report/cause.h"
#include "store/store.h"

namespace opdiff {

struct Example {
  uint64_t id;
  std::string text;     // shortened
  std::string message;  // its message_pattern(), unless the symptom has none
};

// Some rows: those of one symptom, or of one cause.
struct Failures {
  FailureSymptom symptom;         // of the smallest case
  int64_t count = 0;              // of rows, or of their failures
  Row smallest;                   // its id stands for them all
  double elements = 0;            // in the smallest case's inputs
  std::string note;               // the caller's remark on the smallest case
  std::vector<Example> examples;  // the first few
  std::set<std::string> apis;
  std::set<std::string> dtypes;            // of all their tensors
  std::set<std::string_view> main_dtypes;  // as the matrix files them
  std::vector<std::string> traits;         // that every case has
};

// Its `smallest` is the smallest case of those that show the cause most plainly.
struct Group : Failures {
  Cause cause;
  std::string label;  // the caller's own distinction, such as the reason why it is accepted
  int64_t cases = 0;  // however many checks and fills each has failed
  std::set<std::string> operators;
  std::vector<Failures> symptoms;  // that of `smallest` first
  // "float64 and axis=-1 (none of 30 passing cases)", or empty if nothing sets the cases apart.
  std::string contrast;
};

// Where a row has fallen, as far as the rows until then can tell.
struct Sighting {
  size_t cause;      // the same for the rows of one group
  size_t own;        // for Grouper::group, which finds the row's group whatever has come since
  bool new_cause;    // no earlier row has it, or explains it
  bool new_symptom;  // no earlier row has failed like this, in this operator and check
  int64_t count;     // the cause's rows so far
};

// The groups do not depend on the order of the rows.
class Grouper {
 public:
  static constexpr size_t kMostMessagesPerOperator = 64;

  // With `list_all`, every case is among its symptom's examples.
  explicit Grouper(bool list_all = false) : list_all_(list_all) {}

  // Takes each of a finding's failures_of() by itself. Rows of different labels share no group.
  Sighting add(const Row& row, const std::string& label = "", const std::string& note = "");
  // As it now stands: later rows may show that it is part of another, or split a part off.
  Group group(size_t own) const;
  // The most harmful first.
  std::vector<Group> ranked() const;

 private:
  // The rows of one Cause, before any explains another.
  struct Node {
    Cause cause;
    std::string label;
    std::map<FailureSymptom, Failures> symptoms;
    int64_t count = 0;
    mutable std::vector<uint64_t> cases;  // hashes of their lines; distinct_cases() sorts them
    mutable size_t sorted = 0;
    size_t root = 0;        // when it was last worked out
    int64_t sightings = 0;  // its rows, and those of the nodes that it then explained

    const std::vector<uint64_t>& distinct_cases() const;
    std::vector<std::string> traits() const;
  };
  using Owner = std::pair<std::string, std::string>;  // with the label

  size_t node_for(const Cause& cause, const std::string& label);
  size_t root_of(size_t node) const;
  Group merged(size_t root, const std::vector<size_t>& members) const;

  bool list_all_;
  std::vector<Node> nodes_;
  std::map<Owner, std::map<Cause, size_t>> by_owner_;
  std::unordered_map<std::string, std::set<std::string>> messages_;  // by operator
};

// Fills in each group's contrast from the passing cases of its operators, in its first check.
void contrast_with_passes(const Store& store, std::vector<Group>& groups);

// "paddle.abs: mismatch (value) in forward, complex input [compiled]".
std::string title_of(const FailureSymptom& symptom);
// The same for its first symptom, with the number of further operators.
std::string title_of(const Group& group);
// The smallest case's message in one line, with the site of a crash.
std::string gist_of(const Failures& sample);
// What else the group spans: "in paddle.b; under gradient; with zeros". Empty if nothing.
std::string reach_of(const Group& group);

}  // namespace opdiff
