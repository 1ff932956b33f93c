#include "hunt/agenda.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/rerunner.h"
#include "run/hunted.h"

namespace opdiff {
namespace {

// The seconds after which an exploring case is stopped. A fresh worker is slow to start a device.
constexpr double kPatience = 1.5;
constexpr double kPatienceAtEdges = 4;
constexpr double kPatienceOnAccelerator = 20;
constexpr double kMostPatienceForCompiler = 120;

// Shares of the hunt's time.
constexpr double kOneCompile = 0.1;
constexpr double kAllProofs = 0.08;
constexpr double kFirstProof = 0.5;
constexpr double kAllShrinking = 0.2;
constexpr double kLastPart = 0.1;

constexpr int kProofsPerApi = 2;
constexpr double kShortestShrinking = 0.15;
constexpr double kLongestShrinking = 10;
// To confirm and store the smallest case before the time is up.
constexpr double kLastSeconds = 1;
constexpr size_t kMostFatalFills = 8;

bool is_stop(const Outcome& outcome) {
  if (outcome.verdict != Verdict::flaky) return outcome.verdict == Verdict::timeout;
  return std::ranges::any_of(std::array{"first_verdict", "second_verdict"}, [&](const char* key) {
    return text_detail(outcome.details, key) == name_of(Verdict::timeout);
  });
}

bool has_run(const Outcome& outcome) {
  return outcome.verdict == Verdict::pass || outcome.verdict == Verdict::unchecked;
}

// A row claims only what was done.
void say_what_was_left_out(Outcome& outcome, const Order& order) {
  if (order.only_fill.empty() && order.spared_fills.empty()) return;
  if (!has_run(outcome) && !is_finding(outcome)) return;
  mark_partial(outcome);
  if (!has_run(outcome)) return;
  add_note(outcome, order.only_fill == kNoFill ? "typical values only" : "only some edge values");
}

}  // namespace

Agenda::Agenda(const std::vector<double>& weights, std::vector<Approach> approaches,
               AgendaLimits limits, Known known, HuntPolicy::Draw draw, Keep keep)
    : limits_(std::move(limits)),
      policy_(weights, std::move(approaches), limits_.seconds * limits_.workers, std::move(draw)),
      sightings_(std::move(known)),
      keep_(std::move(keep)),
      fatal_fills_(weights.size()),
      seconds_left_(limits_.seconds) {}

Row Agenda::row_of(const Errand& errand, Result result) const {
  const HuntLine& line = *errand.attempt.line;
  return {row_id(line.identity, errand.order.check),
          line.text,
          line.api,
          result.operator_name.empty() ? line.api : result.operator_name,
          errand.order.check,
          limits_.device,
          std::move(result.outcome),
          result.seconds};
}

double Agenda::patience(const Approach& approach) const {
  double seconds = approach.edge_values ? kPatienceAtEdges : kPatience;
  if (limits_.device != "cpu") seconds = kPatienceOnAccelerator;
  seconds = std::min(seconds, limits_.timeout_seconds);
  if (approach.setup_seconds == 0) return seconds;
  const double share = policy_.approaches()[0].setup_seconds > 0 ? 1 : kOneCompile;
  return std::clamp(share * limits_.seconds, seconds, kMostPatienceForCompiler);
}

// Null if the check is none of this hunt's.
const Approach* Agenda::approach_to(const std::string& check, bool partial) const {
  const Approach* found = nullptr;
  for (const Approach& approach : policy_.approaches()) {
    if (approach.check == check && (found == nullptr || approach.partial == partial)) {
      found = &approach;
    }
  }
  return found;
}

Errand Agenda::errand_for(Errand::Purpose purpose, SharedLine line, const std::string& check,
                          std::string only_fill) const {
  const Approach& approach = *approach_to(check, only_fill == kNoFill);
  // There is then nothing to leave out.
  if (!approach.partial && !approach.edge_values && approach.setup_seconds == 0) only_fill.clear();
  Order order{.text = line->text, .check = check, .only_fill = std::move(only_fill)};
  order.timeout_seconds = patience(approach);
  return {purpose, {.line = std::move(line)}, std::move(order)};
}

Errand Agenda::exploring(HuntAttempt attempt) const {
  const Approach& approach = policy_.approaches()[attempt.approach];
  Errand errand = errand_for(Errand::explore, attempt.line, approach.check,
                             std::string(approach.partial ? kNoFill : ""));
  // Mostly, so that a fill that is known to end the worker does not hide those after it.
  if (approach.edge_values && attempt.line->identity % 4 != 0) {
    errand.order.spared_fills = fatal_fills_[attempt.api];
  }
  errand.attempt = std::move(attempt);
  return errand;
}

std::vector<Errand> Agenda::next(double seconds_left) {
  seconds_left_ = seconds_left;
  std::vector<Errand> errands;
  // The second time round, the policy has had nothing.
  for (const bool idle : {false, true}) {
    const bool shrinks =
        idle || seconds_left < kLastPart * limits_.seconds ||
        shrinking_seconds_ * (1 - kAllShrinking) <= kAllShrinking * exploring_seconds_;
    while (shrinks && ready_.empty() && sightings_.unshrunk() > 0 && seconds_left > kLastSeconds) {
      begin_shrinking(seconds_left);
    }
    if (!ready_.empty()) {
      errands.push_back(std::move(ready_.front()));
      ready_.pop_front();
    } else if (std::optional<Errand> proof = next_proof(seconds_left, idle)) {
      errands.push_back(std::move(*proof));
    } else if (!idle) {
      for (HuntAttempt& attempt : policy_.next_turn())
        errands.push_back(exploring(std::move(attempt)));
    }
    if (!errands.empty()) break;
  }
  return errands;
}

std::optional<Errand> Agenda::next_proof(double seconds_left, bool idle) {
  const double each = limits_.timeout_seconds;
  const double share = proving_seconds_ < each ? kFirstProof : kAllProofs;
  const bool affordable = proving_seconds_ + each <= share * limits_.seconds * limits_.workers;
  if (suspected_hangs_.empty() || each > seconds_left || !(affordable || idle)) return std::nullopt;
  Errand errand = std::move(suspected_hangs_.front());
  suspected_hangs_.pop_front();
  proving_seconds_ += each;
  return errand;
}

void Agenda::suspect_hang(const Errand& errand, const Outcome& stop) {
  const HuntAttempt& attempt = errand.attempt;
  if (stop.verdict != Verdict::timeout || stop.side != Side::subject ||
      policy_.approaches()[attempt.approach].setup_seconds > 0)
    return;
  // The one fill alone, so that a case that is only long does not pass for a hang.
  std::string fill = fill_of(stop);
  int& proofs = proofs_[{attempt.api, std::string(family_of_fill(fill))}];
  if (++proofs > kProofsPerApi) return;
  if (fill.empty()) fill = kNoFill;
  Errand proof = errand_for(Errand::prove_hang, attempt.line, errand.order.check, fill);
  proof.attempt.api = attempt.api;
  proof.order.timeout_seconds = limits_.timeout_seconds;
  suspected_hangs_.push_back(std::move(proof));
}

void Agenda::begin_shrinking(double seconds_left) {
  const auto causes = std::max<double>(double(fatal_fills_.size()), double(sightings_.causes()));
  const double fair = std::min(kAllShrinking * limits_.seconds / causes,
                               seconds_left / double(sightings_.unshrunk() + 1));
  const double seconds = std::clamp(fair * limits_.workers, kShortestShrinking, kLongestShrinking);
  const Row row = sightings_.take_unshrunk();
  const Approach* approach = approach_to(row.check, false);
  if (approach == nullptr || (approach->setup_seconds > 0 && row.seconds > seconds)) return;
  shrinking_seconds_ += seconds;
  go_on_shrinking(std::make_shared<Shrinking>(Shrinking{Shrinker(row), row.id, seconds}));
}

void Agenda::go_on_shrinking(const std::shared_ptr<Shrinking>& shrinking) {
  Shrinker& shrinker = shrinking->shrinker;
  const std::string* smaller = shrinker.candidate();
  const bool goes_on =
      smaller != nullptr && shrinking->seconds_left > 0 && seconds_left_ > kLastSeconds;
  const Row& smallest = shrinker.smallest();
  Errand errand = errand_for(goes_on ? Errand::try_smaller : Errand::keep_smallest,
                             read_hunt_line(goes_on ? *smaller : smallest.text), smallest.check,
                             shrinker.family());
  // A death on the typical values names no family.
  if (errand.order.only_fill.empty() && approach_to(smallest.check, true)->partial) {
    errand.order.only_fill = kNoFill;
  }
  errand.shrinking = shrinking;
  if (!goes_on) shrinking_seconds_ -= shrinking->seconds_left;
  if (goes_on || row_id(errand.attempt.line->identity, smallest.check) != shrinking->first_id) {
    ready_.push_front(std::move(errand));
  }
}

bool Agenda::confirms(Errand& errand, const Result& result) {
  if (errand.purpose == Errand::repeat) return true;
  if (result.outcome.verdict == Verdict::timeout) return false;
  if (errand.confirmed) return *errand.confirmed;
  errand.confirmed = errand.purpose != Errand::try_smaller;
  if (errand.purpose == Errand::explore) {
    errand.confirmed =
        policy_.worth_confirming(errand.attempt, sightings_.behaviours_of(row_of(errand, result)));
  }
  return *errand.confirmed;
}

void Agenda::settle(const Errand& errand, Result result) {
  const bool took_worker = errand.confirmed.value_or(false) ||
                           result.outcome.verdict == Verdict::crash || is_stop(result.outcome);
  const double seconds =
      std::max(result.seconds, result.spent.total() - result.spent[Activity::waiting]) +
      (took_worker ? kFreshWorkerCharge : 0);
  Row row = row_of(errand, std::move(result));
  switch (errand.purpose) {
    case Errand::explore:
      return settle_explored(errand, std::move(row), seconds);
    case Errand::prove_hang:
      proving_seconds_ += seconds - limits_.timeout_seconds;
      if (row.outcome.verdict == Verdict::timeout) {
        const std::string family(family_of_fill(fill_of(row.outcome)));
        proofs_[{errand.attempt.api, family}] = kProofsPerApi;
        std::erase_if(suspected_hangs_, [&](const Errand& other) {
          return other.attempt.api == errand.attempt.api &&
                 family_of_fill(other.order.only_fill) == family_of_fill(errand.order.only_fill);
        });
      }
      if (row.outcome.verdict == Verdict::flaky && is_stop(row.outcome)) return;
      return keep(errand, std::move(row));
    case Errand::try_smaller:
      errand.shrinking->seconds_left -= seconds;
      errand.shrinking->shrinker.take(row.outcome);
      return go_on_shrinking(errand.shrinking);
    case Errand::keep_smallest:
      shrinking_seconds_ += seconds;
      if (!failure_like(errand.shrinking->shrinker.smallest().outcome, row.outcome)) return;
      add_text_detail(row.outcome.details, "shrunk_from", id_text(errand.shrinking->first_id));
      return keep(errand, std::move(row));
    case Errand::complete:
      if (std::ranges::any_of(failures_of(row.outcome), is_stop)) return;
      [[fallthrough]];
    case Errand::repeat:
      return keep(errand, std::move(row));
  }
}

void Agenda::settle_explored(const Errand& errand, Row row, double seconds) {
  exploring_seconds_ += seconds;
  const bool kept = errand.confirmed.value_or(true);
  policy_.learn(errand.attempt, sightings_.behaviours_of(row), seconds, kept);
  if (has_run(row.outcome)) return keep(errand, std::move(row));

  std::vector<Outcome> failures = failures_of(row.outcome);
  std::vector<std::string>& fatal = fatal_fills_[errand.attempt.api];
  for (const Outcome& failure : failures) {
    if (is_stop(failure)) suspect_hang(errand, failure);
    if (!is_stop(failure) && failure.verdict != Verdict::crash) continue;
    const std::string fill = fill_of(failure);
    if (!fill.empty() && fatal.size() < kMostFatalFills && std::ranges::count(fatal, fill) == 0) {
      fatal.push_back(fill);
    }
  }
  if (std::erase_if(failures, is_stop) > 0) {
    const std::string words = fmt::format("stopped after the {:g} seconds that a hunt gives a case",
                                          errand.order.timeout_seconds);
    row.outcome = failures.empty() ? Outcome{.verdict = Verdict::skipped, .message = words}
                                   : worst_of(std::move(failures));
    mark_partial(row.outcome);
  }
  if (kept) keep(errand, std::move(row));
}

void Agenda::convict(const Errand& errand, Result result) {
  keep(errand, row_of(errand, std::move(result)));
}

Agenda::Weight Agenda::weight_of(const Outcome& outcome) {
  if (is_finding(outcome)) return Weight::finding;
  if (!is_partial(outcome)) return Weight::whole;
  return has_run(outcome) ? Weight::partial : Weight::stopped;
}

void Agenda::keep(const Errand& errand, Row row) {
  say_what_was_left_out(row.outcome, errand.order);
  const Weight weight = weight_of(row.outcome);
  Kept& kept = rows_[row.id];
  if (weight < kept.weight && errand.purpose != Errand::repeat) return;
  kept = {keep_(row, kept.place), weight};
  if (weight != Weight::finding) return;

  const Sightings::News news = sightings_.add(row);
  if (errand.purpose != Errand::explore) return;
  if (news.any_cause) policy_.reward(errand.attempt.api);
  // Two checks' findings are known to be one cause only if both have met the same case.
  const Approach& scout = policy_.approaches()[0];
  if (!news.any_symptom || row.check == scout.check) return;
  const bool at_edges = policy_.approaches()[errand.attempt.approach].edge_values;
  const auto plain = rows_.find(row_id(errand.attempt.line->identity, scout.check));
  if (plain == rows_.end() || (at_edges && plain->second.weight != Weight::whole)) {
    ready_.push_back(errand_for(Errand::complete, errand.attempt.line, scout.check,
                                std::string(at_edges ? "" : kNoFill)));
  }
}

void Agenda::recall(const Row& row, int64_t place, SharedLine line, std::optional<size_t> api) {
  rows_[row.id] = {place, weight_of(row.outcome)};
  const Approach* approach = approach_to(row.check, is_partial(row.outcome));
  if (!api || approach == nullptr) return;
  if (is_finding(row.outcome)) sightings_.add(row);
  if (row.outcome.verdict == Verdict::timeout) {
    proofs_[{*api, std::string(family_of_fill(fill_of(row.outcome)))}] = kProofsPerApi;
  }
  const auto number = static_cast<size_t>(approach - policy_.approaches().data());
  policy_.recall({*api, number, std::move(line)}, sightings_.behaviours_of(row), row.seconds);
}

void Agenda::repeat(const Row& row, SharedLine line) {
  if (approach_to(row.check, false) == nullptr) return;
  Errand errand = errand_for(Errand::repeat, std::move(line), row.check, "");
  errand.order.timeout_seconds = std::max(errand.order.timeout_seconds, limits_.timeout_seconds);
  ready_.push_back(std::move(errand));
}

}  // namespace opdiff
