// What a hunt's workers do next, and what becomes of their results. There is no system call here.
//
// Most errands are the policy's. They get a short time limit, since a hang costs as much as
// thousands of cases. One that is stopped is no finding until it has hung for the run's whole limit
// too, and those proofs have an allowance. Shrinking has its share of the time, and all of it near
// the end.
#pragma once

#include "analysis/shrinker.h"
#include "hunt/policy.h"
#include "hunt/sightings.h"
#include "worker/protocol.h"

namespace opdiff {

struct Shrinking {
  Shrinker shrinker;
  uint64_t first_id;  // of the row that it began with
  double seconds_left;
};

struct Errand {
  enum Purpose : uint8_t {
    explore,
    prove_hang,
    try_smaller,
    keep_smallest,
    complete,  // a row that the store lacks, or has only in part
    repeat,    // a stored row, whatever comes of it
  } purpose;
  HuntAttempt attempt;  // only its line, unless the purpose is to explore
  Order order;
  std::shared_ptr<Shrinking> shrinking;
  std::optional<bool> confirmed;  // once it has failed
};

struct AgendaLimits {
  double seconds;  // of the whole hunt
  int workers = 1;
  double timeout_seconds;  // after which a case is a hang
  std::string device = "cpu";
};

class Agenda {
 public:
  // Stores the row in place of another, or of none for 0, and returns its place.
  using Keep = std::function<int64_t(const Row& row, int64_t replaces)>;

  Agenda(const std::vector<double>& weights, std::vector<Approach> approaches, AgendaLimits limits,
         Known known, HuntPolicy::Draw draw, Keep keep);

  // For an idle worker. None if there is nothing to do until an errand is settled.
  std::vector<Errand> next(double seconds_left);
  // Whether the errand's failure is to run again in a fresh worker. If not, it is not stored.
  bool confirms(Errand& errand, const Result& result);
  void settle(const Errand& errand, Result result);
  // A settled errand has proved to damage the cases after it.
  void convict(const Errand& errand, Result result);

  // A row of an earlier hunt, at that place in the store. `api` is nothing if it is not hunted now.
  void recall(const Row& row, int64_t place, SharedLine line, std::optional<size_t> api);
  void repeat(const Row& row, SharedLine line);
  bool has_row(uint64_t id) const { return rows_.contains(id); }

  HuntPolicy& policy() { return policy_; }
  const Sightings& sightings() const { return sightings_; }

 private:
  // A row gives way only to one that says as much.
  enum class Weight : uint8_t { stopped, partial, whole, finding };
  struct Kept {
    int64_t place = 0;
    Weight weight = Weight::stopped;
  };

  static Weight weight_of(const Outcome& outcome);
  Row row_of(const Errand& errand, Result result) const;
  Errand errand_for(Errand::Purpose purpose, SharedLine line, const std::string& check,
                    std::string only_fill) const;
  Errand exploring(HuntAttempt attempt) const;
  double patience(const Approach& approach) const;
  const Approach* approach_to(const std::string& check, bool partial) const;
  std::optional<Errand> next_proof(double seconds_left, bool idle);
  void begin_shrinking(double seconds_left);
  void go_on_shrinking(const std::shared_ptr<Shrinking>& shrinking);
  void settle_explored(const Errand& errand, Row row, double seconds);
  void suspect_hang(const Errand& errand, const Outcome& stop);
  void keep(const Errand& errand, Row row);

  AgendaLimits limits_;
  HuntPolicy policy_;
  Sightings sightings_;
  Keep keep_;
  std::unordered_map<uint64_t, Kept> rows_;
  std::deque<Errand> ready_;
  std::deque<Errand> suspected_hangs_;
  std::map<std::pair<size_t, std::string>, int> proofs_;  // by API and family of fills
  std::vector<std::vector<std::string>> fatal_fills_;     // by API
  double exploring_seconds_ = 0;
  double proving_seconds_ = 0;    // with all that those under way may take
  double shrinking_seconds_ = 0;  // likewise
  double seconds_left_;
};

}  // namespace opdiff
