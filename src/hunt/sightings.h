// A hunt's knowledge of causes: what each outcome means to the policy, and which are still to
// shrink.
#pragma once

#include "hunt/experience.h"
#include "report/known.h"

namespace opdiff {

class Sightings {
 public:
  explicit Sightings(Known known) : known_(std::move(known)) {}

  // One at least. A failure that --known accepts is another behaviour than its like that it does
  // not.
  std::vector<Behaviour> behaviours_of(const Row& row);

  // Of the failures that are not accepted.
  struct News {
    bool any_cause = false;
    bool any_symptom = false;
  };
  // Takes a stored finding.
  News add(const Row& row);

  int64_t causes() const { return causes_; }
  size_t unshrunk() const { return unshrunk_.size(); }
  // The smallest case so far of the worst of those.
  Row take_unshrunk();

 private:
  Behaviour behaviour_of(const Row& failure, bool accepted);

  Known known_;
  Grouper grouper_;
  std::map<std::pair<FailureSymptom, bool>, uint64_t> keys_;
  std::multimap<int, size_t> unshrunk_;  // causes, by severity
  int64_t causes_ = 0;
};

}  // namespace opdiff
