#include "hunt/sightings.h"

#include "base/hash.h"
#include "report/traits.h"
#include "verdict/pattern.h"

namespace opdiff {
namespace {

// The others take too long to show, or do not show by themselves.
bool can_be_shrunk(const Outcome& failure) {
  const Verdict verdict = failure.verdict;
  return (verdict == Verdict::mismatch || verdict == Verdict::error || verdict == Verdict::crash) &&
         text_detail(failure.details, "victim").empty();
}

Behaviour::Sort sort_of(const Outcome& outcome) {
  switch (outcome.verdict) {
    case Verdict::pass:
    case Verdict::unchecked:
      return Behaviour::clean;
    case Verdict::invalid:
      return Behaviour::illegal;
    case Verdict::unsupported:
    case Verdict::skipped:
      return Behaviour::unjudged;
    case Verdict::mismatch:
    case Verdict::error:
      // The worker does not trust itself after these.
      if (outcome.kind == Kind::accepted || outcome.kind == Kind::input_changed ||
          outcome.kind == Kind::state_changed) {
        return Behaviour::fatal;
      }
      // A failure on one fill leaves the others judged.
      return outcome.stage == Stage::backward || !fill_of(outcome).empty() ? Behaviour::partly_wrong
                                                                           : Behaviour::wrong;
    default:
      return Behaviour::fatal;
  }
}

}  // namespace

Behaviour Sightings::behaviour_of(const Row& failure, bool accepted) {
  const Outcome& outcome = failure.outcome;
  Behaviour behaviour{sort_of(outcome), hash_bytes(failure.check, uint64_t(outcome.verdict))};
  if (behaviour.sort == Behaviour::clean || outcome.verdict == Verdict::timeout) return behaviour;
  if (behaviour.is_finding()) {
    const std::pair key(symptom_of(failure, try_parse(failure.text)), accepted);
    behaviour.key = keys_.try_emplace(key, keys_.size()).first->second;
  } else {
    behaviour.key = hash_bytes(generalise(headline(outcome)), behaviour.key);
  }
  return behaviour;
}

std::vector<Behaviour> Sightings::behaviours_of(const Row& row) {
  if (!is_finding(row.outcome)) return {behaviour_of(row, false)};
  std::vector<Behaviour> behaviours;
  known_.match(row, [&](const Row& failure, const std::string& reason) {
    behaviours.push_back(behaviour_of(failure, !reason.empty()));
  });
  return behaviours;
}

Sightings::News Sightings::add(const Row& row) {
  News news;
  known_.match(row, [&](const Row& failure, const std::string& reason) {
    if (!reason.empty()) return;
    const Sighting sighting = grouper_.add(failure);
    news.any_symptom |= sighting.new_symptom;
    if (!sighting.new_cause) return;
    ++causes_;
    news.any_cause = true;
    if (can_be_shrunk(failure.outcome)) {
      unshrunk_.emplace(severity(failure.outcome), sighting.own);
    }
  });
  return news;
}

Row Sightings::take_unshrunk() {
  return grouper_.group(unshrunk_.extract(unshrunk_.begin()).mapped()).smallest;
}

}  // namespace opdiff
