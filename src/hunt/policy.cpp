#include "hunt/policy.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/hash.h"

namespace opdiff {
namespace {

// A turn is long enough to be worth a fresh worker, and each API has several.
constexpr double kShortestTurn = 0.02;
constexpr double kLongestTurn = 0.25;
constexpr double kTurnsPerApi = 8;
constexpr int64_t kMostInTurn = 64;

// What a case is expected to take before any has been seen, and what it is charged at least.
constexpr double kFirstGuess = 0.003;
constexpr double kFirstGuessAtEdges = 0.03;
constexpr double kLeastCharge = 0.0005;

// Curiosity divides what an API pays by 1 + so much.
constexpr double kCuriosityForCause = 1;
constexpr double kCuriosityForBehaviour = 0.05;
constexpr double kMostCuriosity = 2;
constexpr double kCuriosityLeft = 0.995;  // after each case

constexpr int kExamplesKept = 3;
constexpr int kMostPassedOver = 16;
constexpr size_t kMostLegalLines = 64;
// In features that an approach has not had.
constexpr double kWorthOfDtype = 30;
// A line that takes the scout so long is worth half as much to the others.
constexpr double kSlowLine = 0.01;
// And one of so few elements to edge values, which then take many fills to get through.
constexpr double kCrampedLine = 64;

struct SortFacts {
  double worth;        // of such a line to the other approaches
  double most_factor;  // on the charge, when nothing else has come of late
};
// By Behaviour::Sort. A line that fails in one check may still fail otherwise in another.
constexpr std::array<SortFacts, 6> kSorts = {
    {{1, 1}, {0, 16}, {0.02, 64}, {0.25, 2}, {0.25, 3}, {0, 3}}};

uint64_t mixed(uint64_t one, uint64_t other) {
  return hash_bytes({reinterpret_cast<const char*>(&one), sizeof one}, other);
}

}  // namespace

HuntPolicy::HuntPolicy(const std::vector<double>& weights, std::vector<Approach> approaches,
                       double seconds, Draw draw)
    : approaches_(std::move(approaches)),
      tallies_(approaches_.size()),
      turn_seconds_(
          std::clamp(seconds / double(weights.size()) / kTurnsPerApi, kShortestTurn, kLongestTurn)),
      draw_(std::move(draw)) {
  apis_.reserve(weights.size());
  for (const double weight : weights) apis_.push_back({weight, std::vector<Arm>(tallies_.size())});
}

std::vector<HuntAttempt> HuntPolicy::next_turn() {
  while (true) {
    const auto api = std::ranges::min_element(apis_, {}, [](const Api& one) {
      return std::tuple(one.stalled, one.account, -one.weight);
    });
    if (api == apis_.end() || api->stalled) return {};
    std::vector<HuntAttempt> turn = turn_of(api - apis_.begin());
    if (!turn.empty()) return turn;
    api->stalled = true;
  }
}

std::vector<HuntAttempt> HuntPolicy::turn_of(size_t number) {
  Api& api = apis_[number];
  // Few at first, since all of them may hang.
  const int64_t most = std::min(2 + 4 * api.arms[0].experience.cases(), kMostInTurn);
  std::vector<size_t> ready(approaches_.size());
  std::iota(ready.begin(), ready.end(), 0);
  std::vector<HuntAttempt> turn;
  const double length = api.kills_workers ? kLongestTurn : turn_seconds_;
  for (double seconds = 0; seconds < length && std::ssize(turn) < most && !ready.empty();) {
    const auto first =
        std::ranges::min_element(ready, {}, [&](size_t a) { return due(number, a); });
    const size_t approach = *first;
    SharedLine line;
    if (may_set_up(approach)) line = approach == 0 ? scout(number) : choose_legal(api, approach);
    if (!line) {
      ready.erase(first);
      continue;
    }
    const double expected = expected_seconds(api, approach);
    api.arms[approach].experience.give(*line);
    turn.push_back({number, approach, std::move(line), expected});
    ++tallies_[approach].under_way;
    charge(api, approach, expected);
    seconds += expected;
  }
  if (api.kills_workers && !turn.empty()) api.account += 2 * kFreshWorkerCharge / api.weight;
  return turn;
}

double HuntPolicy::expected_seconds(const Api& api, size_t approach) const {
  const Experience& own = api.arms[approach].experience;
  const Tally& all = tallies_[approach];
  double seconds = approaches_[approach].edge_values ? kFirstGuessAtEdges : kFirstGuess;
  if (all.cases > 0) seconds = all.seconds / double(all.cases);
  if (own.cases() > 0) seconds = own.seconds() / double(own.cases());
  return std::max(seconds, kLeastCharge);
}

// Where an API's time does not reach to a case of some approach, a part of the APIs gets one.
double HuntPolicy::due(size_t api, size_t approach) const {
  const double phase = double(mixed(api, approach) % 1024) / 1024;
  return (apis_[api].arms[approach].account + phase * expected_seconds(apis_[api], approach)) /
         approaches_[approach].share;
}

// One compile may outlast many APIs' time, so they keep to their share of the whole.
bool HuntPolicy::may_set_up(size_t approach) const {
  const Approach& own = approaches_[approach];
  if (own.setup_seconds == 0 || approaches_[0].setup_seconds > 0) return true;
  const Tally& tally = tallies_[approach];
  const double each = tally.cases > 0 ? tally.seconds / double(tally.cases) : own.setup_seconds;
  return (tally.seconds + double(tally.under_way) * each) / own.share <=
         tallies_[0].seconds / approaches_[0].share;
}

SharedLine HuntPolicy::scout(size_t number) {
  Api& api = apis_[number];
  const Experience& experience = api.arms[0].experience;
  SharedLine best;
  std::pair<bool, size_t> highest;
  for (int draws = 0; draws < kMostPassedOver && api.has_lines; ++draws) {
    SharedLine line = draw_(number);
    api.has_lines = line != nullptr;
    if (!line) break;
    const std::pair score(!experience.is_too_large(*line), experience.unseen(line->features));
    if (score.first && !experience.shuns(line->features)) return line;
    if (!best || score > highest) std::tie(best, highest) = std::pair(line, score);
  }
  return best;
}

SharedLine HuntPolicy::choose_legal(Api& api, size_t approach) {
  const Arm& arm = api.arms[approach];
  LegalLine* best = nullptr;
  std::pair<bool, double> highest;
  for (LegalLine& legal : api.legal) {
    if ((legal.taken_by >> approach & 1) != 0) continue;
    const HuntLine& line = *legal.line;
    const double news = 1 + double(arm.experience.unseen(line.features)) +
                        (arm.experience.has_had(line.dtype) ? 0 : kWorthOfDtype);
    const bool welcome = !arm.experience.shuns(line.features) && !arm.experience.is_too_large(line);
    const double room =
        approaches_[approach].edge_values ? line.elements / (line.elements + kCrampedLine) : 1;
    const std::pair score(welcome, news * legal.worth * room);
    if (best != nullptr && score < highest) continue;
    best = &legal;
    highest = score;
  }
  if (best == nullptr) return nullptr;
  mark_taken(*best, approach);
  return best->line;
}

// A check's two approaches would give one row.
void HuntPolicy::mark_taken(LegalLine& legal, size_t approach) const {
  for (size_t other = 0; other < approaches_.size(); ++other) {
    if (approaches_[other].check == approaches_[approach].check) {
      legal.taken_by |= uint64_t{1} << other;
    }
  }
}

void HuntPolicy::charge(Api& api, size_t approach, double seconds, double factor) {
  api.arms[approach].account += seconds * factor;
  if (approaches_[approach].setup_seconds > 0 && approaches_[0].setup_seconds == 0) return;
  // That a further check does not apply says nothing against the API.
  api.account += seconds * (approach == 0 ? factor : 1) / api.weight / (1 + api.curiosity);
}

bool HuntPolicy::worth_confirming(HuntAttempt& attempt, std::span<const Behaviour> behaviours) {
  const Experience& experience = apis_[attempt.api].arms[attempt.approach].experience;
  bool worth = false;
  for (const Behaviour& behaviour : behaviours) {
    // Each dtype needs an example, or the matrix would say that it works.
    const uint64_t in_dtype = mixed(behaviour.key, attempt.line->dtype);
    if (!behaviour.is_finding() || confirming_.contains(in_dtype) ||
        (kept_in_dtype_.contains(in_dtype) && examples_[behaviour.key] >= kExamplesKept &&
         !experience.is_elsewhere(behaviour, attempt.line->features))) {
      continue;
    }
    confirming_.insert(in_dtype);
    attempt.confirming.push_back(in_dtype);
    worth = true;
  }
  return worth;
}

bool HuntPolicy::remember(const HuntAttempt& attempt, std::span<const Behaviour> behaviours,
                          double seconds, bool kept) {
  Api& api = apis_[attempt.api];
  api.arms[attempt.approach].experience.add(attempt.line, behaviours, seconds);
  bool is_new = false;
  double worth = 1 / (1 + seconds / kSlowLine);
  for (const Behaviour& behaviour : behaviours) {
    const uint64_t in_dtype = mixed(behaviour.key, attempt.line->dtype);
    is_new |= api.behaviours.insert(in_dtype).second;
    api.kills_workers |= behaviour.sort == Behaviour::fatal;
    worth *= kSorts[behaviour.sort].worth;
    if (!kept || !behaviour.is_finding()) continue;
    kept_in_dtype_.insert(in_dtype);
    ++examples_[behaviour.key];
  }
  if (attempt.approach == 0 && worth > 0) {
    if (api.legal.size() == kMostLegalLines) api.legal.pop_front();
    api.legal.push_back({attempt.line, worth});
  }
  return is_new;
}

void HuntPolicy::learn(const HuntAttempt& attempt, std::span<const Behaviour> behaviours,
                       double seconds, bool kept) {
  for (const uint64_t finding : attempt.confirming) confirming_.erase(finding);
  Tally& tally = tallies_[attempt.approach];
  tally = {tally.cases + 1, tally.seconds + seconds, tally.under_way - 1};

  const bool is_new = remember(attempt, behaviours, seconds, kept);
  Api& api = apis_[attempt.api];
  Arm& arm = api.arms[attempt.approach];
  const Behaviour::Sort sort = behaviours[0].sort;
  arm.idle = is_new || sort == Behaviour::clean ? 0 : std::min(arm.idle + 1, 1000);
  const double factor = std::min(1 + arm.idle / 4.0, kSorts[sort].most_factor);
  charge(api, attempt.approach, -attempt.expected_seconds);
  charge(api, attempt.approach, std::max(seconds, kLeastCharge), factor);
  api.curiosity = std::min(api.curiosity * kCuriosityLeft + (is_new ? kCuriosityForBehaviour : 0),
                           kMostCuriosity);
  api.stalled = false;
}

void HuntPolicy::reward(size_t api) {
  apis_[api].curiosity = std::min(apis_[api].curiosity + kCuriosityForCause, kMostCuriosity);
}

void HuntPolicy::recall(const HuntAttempt& attempt, std::span<const Behaviour> behaviours,
                        double seconds) {
  remember(attempt, behaviours, seconds, /*kept=*/true);
  Api& api = apis_[attempt.api];
  api.arms[attempt.approach].experience.give(*attempt.line);
  api.arms[attempt.approach].account += seconds;
  for (LegalLine& legal : api.legal) {
    if (attempt.approach > 0 && legal.line->identity == attempt.line->identity) {
      mark_taken(legal, attempt.approach);
    }
  }
}

}  // namespace opdiff
