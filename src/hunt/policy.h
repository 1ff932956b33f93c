// Who gets the next case of a hunt, and no system call.
//
// Time is what is shared, since cases differ a thousandfold in cost. Each API has an account, and
// the one with the least on it takes a turn. Within an API, each approach has one in the same way.
// An API pays less while it shows new behaviour, and more while it shows only what is known.
//
// The scout takes fresh lines, and passes over those that would only meet a known behaviour again.
// The other approaches choose among the lines that it has found legal, by what they have not had.
#pragma once

#include <functional>
#include <set>
#include <unordered_map>

#include "hunt/approaches.h"
#include "hunt/experience.h"

namespace opdiff {

// About what it takes to replace a worker and warm the new one up.
inline constexpr double kFreshWorkerCharge = 0.05;

struct HuntAttempt {
  size_t api = 0;
  size_t approach = 0;
  SharedLine line;
  double expected_seconds = 0;
  std::vector<uint64_t> confirming;  // the findings for which it has been given a fresh worker
};

class HuntPolicy {
 public:
  // An API's next line, or null if it has no more.
  using Draw = std::function<SharedLine(size_t api)>;

  // Each API has a weight. `seconds` is what all workers have between them.
  HuntPolicy(const std::vector<double>& weights, std::vector<Approach> approaches, double seconds,
             Draw draw);

  const std::vector<Approach>& approaches() const { return approaches_; }

  // Cases of one API. None if no API has any, unless an attempt that is under way changes that.
  std::vector<HuntAttempt> next_turn();
  // Whether these findings say anything that the kept ones do not. If so, others like them are not
  // worth confirming until this attempt has been learnt from.
  bool worth_confirming(HuntAttempt& attempt, std::span<const Behaviour> behaviours);
  // `kept` says whether the verdict is stored.
  void learn(const HuntAttempt& attempt, std::span<const Behaviour> behaviours, double seconds,
             bool kept);
  // The API has shown a new cause.
  void reward(size_t api);

  // For resuming: an API's account, and a stored verdict, which is not charged again.
  double account(size_t api) const { return apis_[api].account; }
  void set_account(size_t api, double seconds) { apis_[api].account = seconds; }
  void recall(const HuntAttempt& attempt, std::span<const Behaviour> behaviours, double seconds);

 private:
  // One approach to one API.
  struct Arm {
    Experience experience;
    double account = 0;
    int idle = 0;  // cases in a row that showed only a known fault, or were not judged
  };
  struct LegalLine {
    SharedLine line;
    double worth;
    uint64_t taken_by = 0;  // a bit for each approach
  };
  struct Api {
    double weight;
    std::vector<Arm> arms;
    std::deque<LegalLine> legal;
    std::set<uint64_t> behaviours;
    double account = 0;
    double curiosity = 0;
    bool has_lines = true;
    bool kills_workers = false;  // so each of its turns takes a fresh one, and so does the next
    bool stalled = false;        // it had nothing for its last turn, and has not learnt since
  };
  // One approach to all APIs.
  struct Tally {
    int64_t cases = 0;
    double seconds = 0;
    int64_t under_way = 0;
  };

  std::vector<HuntAttempt> turn_of(size_t api);
  double expected_seconds(const Api& api, size_t approach) const;
  double due(size_t api, size_t approach) const;
  bool may_set_up(size_t approach) const;
  SharedLine scout(size_t api);
  SharedLine choose_legal(Api& api, size_t approach);
  void mark_taken(LegalLine& legal, size_t approach) const;
  void charge(Api& api, size_t approach, double seconds, double factor = 1);
  // Whether anything was new.
  bool remember(const HuntAttempt& attempt, std::span<const Behaviour> behaviours, double seconds,
                bool kept);

  std::vector<Approach> approaches_;
  std::vector<Tally> tallies_;
  std::vector<Api> apis_;
  double turn_seconds_;
  Draw draw_;
  // Findings are the operator's, whichever of its names shows them.
  std::set<uint64_t> kept_in_dtype_;
  std::set<uint64_t> confirming_;
  std::unordered_map<uint64_t, int> examples_;  // by key
};

}  // namespace opdiff
