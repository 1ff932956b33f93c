#include "hunt/experience.h"

#include <algorithm>
#include <array>

namespace opdiff {
namespace {

// By Behaviour::Sort: the share of the time that a known behaviour may go on taking. The more of a
// case is checked in spite of it, the more.
constexpr std::array kRepeatShares = {1.0, 0.1, 0.03, 0.4, 0.2, 0.1};
// So that a quick behaviour is met a few times before its lines are shunned.
constexpr double kFreeSeconds = 0.01;
struct SizeShare {
  double elements;  // the lines with more
  double share;
};
constexpr std::array<SizeShare, 2> kSizeShares = {{{1000, 0.45}, {16000, 0.15}}};
constexpr size_t kMostRecent = 96;
// Beyond these, lines are not told apart by anything that the features hold.
constexpr int kMostRegionsPerKey = 4;
constexpr size_t kMostRegions = 64;

// In small cases.
double work_of(const HuntLine& line) { return 1 + line.elements / 1500; }

}  // namespace

bool Experience::shuns(const Features& line) const {
  return std::ranges::any_of(met_, [&](const Met& met) {
    return met.seconds > kFreeSeconds + kRepeatShares[met.behaviour.sort] * seconds_ &&
           met.region.predicts(line);
  });
}

bool Experience::is_too_large(const HuntLine& line) const {
  const double work = work_of(line);
  for (size_t size = 0; size < kSizeShares.size(); ++size) {
    const auto [elements, share] = kSizeShares[size];
    if (line.elements > elements && work_by_size_[size] + work > share * (work_ + work))
      return true;
  }
  return false;
}

void Experience::give(const HuntLine& line) {
  dtypes_.insert(line.dtype);
  work_ += work_of(line);
  for (size_t size = 0; size < kSizeShares.size(); ++size) {
    if (line.elements > kSizeShares[size].elements) work_by_size_[size] += work_of(line);
  }
}

std::vector<const Features*> Experience::lines_without(uint64_t key) const {
  std::vector<const Features*> lines;
  for (const auto& [line, keys] : recent_) {
    if (std::ranges::count(keys, key) == 0) lines.push_back(&line->features);
  }
  return lines;
}

bool Experience::is_elsewhere(const Behaviour& behaviour, const Features& line) const {
  const auto others = lines_without(behaviour.key);
  int regions = 0;
  for (const Met& met : met_) {
    if (met.behaviour.key != behaviour.key) continue;
    if (met.region.can_take(line, others)) return false;
    ++regions;
  }
  return regions > 0 && regions < kMostRegionsPerKey && met_.size() < kMostRegions;
}

void Experience::place(const Behaviour& behaviour, const Features& line, double seconds) {
  const auto others = lines_without(behaviour.key);
  int regions = 0;
  for (Met& met : met_) {
    if (met.behaviour.key != behaviour.key) continue;
    ++regions;
    if (!met.region.can_take(line, others)) continue;
    met.region.take(line, others);
    met.seconds += seconds;
    return;
  }
  if (regions < kMostRegionsPerKey && met_.size() < kMostRegions) {
    met_.push_back({behaviour, FailingRegion(line, others), seconds});
  }
}

void Experience::add(const SharedLine& line, std::span<const Behaviour> behaviours,
                     double seconds) {
  ++cases_;
  seconds_ += seconds;
  seen_ |= line->features;
  Judged judged{line};
  bool got_far = false;
  for (const Behaviour& behaviour : behaviours) {
    judged.keys.push_back(behaviour.key);
    got_far |= behaviour.sort == Behaviour::clean || behaviour.sort == Behaviour::partly_wrong ||
               behaviour.sort == Behaviour::wrong;
    if (behaviour.sort != Behaviour::clean) place(behaviour, line->features, seconds);
  }
  if (!got_far) return;
  if (recent_.size() == kMostRecent) recent_.pop_front();
  const std::vector<uint64_t>& keys = recent_.emplace_back(std::move(judged)).keys;
  for (Met& met : met_) {
    const uint64_t key = met.behaviour.key;
    if (std::ranges::count(keys, key) == 0 && met.region.predicts(line->features)) {
      met.region.tell_from(lines_without(key));
    }
  }
}

}  // namespace opdiff
