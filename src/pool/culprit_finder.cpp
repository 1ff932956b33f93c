#include "pool/culprit_finder.h"

#include <fmt/format.h>

#include <algorithm>

#include "pool/crash_site.h"

namespace opdiff {
namespace {

// Experiments get so many seconds of a run's workers, and a share of what its cases take.
constexpr double kFirstAllowance = 300;
constexpr double kAllowanceShare = 0.25;
constexpr double kFreshWorkerSeconds = 0.03;
// Of an operator that damages memory.
constexpr size_t kMostExaminedLines = 32;

bool died_in_allocator(const Outcome& outcome) {
  return (outcome.verdict == Verdict::crash || outcome.verdict == Verdict::flaky) &&
         crash_site(text_detail(outcome.details, "native_stack")).in_allocator;
}

// For a case that went wrong in a worker that had run nothing else, though it need not.
Outcome own_failure(Outcome failure) {
  if (failure.side == Side::reference) failure.side = Side::both;
  if (died_in_allocator(failure)) {
    failure.message = "damages the heap, which shows when it is repeated: " + failure.message;
    return failure;
  }
  add_text_detail(failure.details, "first_verdict", name_of(failure.verdict));
  failure.message = fmt::format("{} only now and then when it is repeated in fresh workers: {}",
                                name_of(failure.verdict), failure.message);
  failure.verdict = Verdict::flaky;
  return failure;
}

Outcome culprit_outcome(const SeenFailure& evidence, const Order& victim) {
  const Outcome& seen = evidence.outcome;
  if (evidence.in_suspect) return seen.verdict == Verdict::mismatch ? seen : own_failure(seen);
  Outcome outcome{Verdict::mismatch, Kind::state_changed, std::nullopt, Side::both,
                  fmt::format("makes a later case in its process fail\n{}\nis {} after it: {}",
                              victim.text, name_of(seen.verdict), seen.message)};
  if (seen.verdict == Verdict::crash) {
    outcome.verdict = Verdict::crash;
    outcome.kind.reset();
    outcome.details = seen.details;
  }
  add_text_detail(outcome.details, "victim", victim.text);
  add_text_detail(outcome.details, "victim_check", victim.check);
  return outcome;
}

}  // namespace

Outcome flaky_outcome(const Outcome& first, const Outcome& second) {
  Outcome flaky = first;
  flaky.verdict = Verdict::flaky;
  const bool by_reference = second.verdict != Verdict::pass && second.side == Side::reference;
  flaky.message = fmt::format("{} at first, {}{} in a fresh worker: {}", name_of(first.verdict),
                              name_of(second.verdict),
                              by_reference ? " on the reference's side" : "", first.message);
  add_text_detail(flaky.details, "first_verdict", name_of(first.verdict));
  add_text_detail(flaky.details, "second_verdict", name_of(second.verdict));
  return flaky;
}

CulpritFinder::CulpritFinder(Settle settle, Revise revise)
    : settle_(std::move(settle)), revise_(std::move(revise)), allowance_(kFirstAllowance) {}

CulpritFinder::Operator& CulpritFinder::operator_of(const Order& order) {
  const auto known = operators_.find(order.api());
  return known != operators_.end() ? known->second : operators_[std::string(order.api())];
}

bool CulpritFinder::has_crashed(const Order& order) const {
  return order.crashed_before || crashed_.contains(order.api());
}

bool CulpritFinder::damages(const Order& order) const {
  const auto known = operators_.find(order.api());
  return known != operators_.end() && known->second.damaging_checks.contains(order.check);
}

void CulpritFinder::close(const std::shared_ptr<const PastCase>& past, Result result) {
  allowance_ += kAllowanceShare * result.seconds;
  const Outcome& outcome = result.outcome;
  const bool has_run = outcome.verdict == Verdict::pass || outcome.verdict == Verdict::unchecked ||
                       outcome.verdict == Verdict::invalid;
  if (has_run && !convictions_.contains(key_of(past->task))) {
    Operator& known = operator_of(past->order);
    if (known.damaging_checks.contains(past->order.check)) {
      if (known.examined++ < kMostExaminedLines) return examine(past, std::move(result));
    } else if (known.unexamined.size() < kMostExaminedLines) {
      known.unexamined.push_back(past);
    }
  }
  settle(*past, std::move(result));
}

void CulpritFinder::settle(const PastCase& past, Result result) {
  const Key key = key_of(past.task);
  expected_.erase(key);
  if (auto conviction = convictions_.extract(key); conviction && !is_finding(result.outcome)) {
    result.outcome = std::move(conviction.mapped());
  }
  if (is_finding(result.outcome)) {
    findings_.insert(key);
    note_fault(past.order, result.outcome, died_in_allocator(result.outcome));
  }
  settle_(past.task, std::move(result));
}

void CulpritFinder::note_fault(const Order& order, const Outcome& outcome, bool damage) {
  if (outcome.verdict == Verdict::crash ||
      (outcome.verdict == Verdict::flaky &&
       text_detail(outcome.details, "first_verdict") == name_of(Verdict::crash))) {
    crashed_.emplace(order.api());
  }
  Operator& known = operator_of(order);
  if (!damage || !known.damaging_checks.insert(order.check).second) return;
  // Whether damage shows is chance, so the operator's other lines may have passed by luck.
  for (const auto& past : known.unexamined) {
    if (past->order.check == order.check && !findings_.contains(key_of(past->task))) {
      examine(past, std::nullopt);
    }
  }
}

void CulpritFinder::examine(const std::shared_ptr<const PastCase>& past,
                            std::optional<Result> held) {
  start({{past, {}, {}, false}, std::nullopt, std::move(held)});
}

void CulpritFinder::open(const std::shared_ptr<const PastCase>& past, Outcome first, Result fresh,
                         const PastCases& suspects) {
  PastCases likely;
  std::ranges::copy_if(suspects, std::back_inserter(likely),
                       [&](const auto& suspect) { return has_crashed(suspect->order); });
  const bool thorough = first.verdict == Verdict::crash;
  start({{past, suspects, std::move(likely), thorough}, std::move(first), std::move(fresh)});
}

void CulpritFinder::start(Inquiry inquiry) {
  if (inquiry.held) expect(inquiry.search.subject()->task);
  revise_all(inquiry, Revision::doubted);
  ++open_inquiries_;
  ready_.push_back(std::make_shared<Inquiry>(std::move(inquiry)));
}

void CulpritFinder::revise_all(const Inquiry& inquiry, Revision revision) {
  if (!revise_) return;
  for (const auto& past : inquiry.search.suspects()) revise_(past->task, revision, {});
  if (!inquiry.held) revise_(inquiry.search.subject()->task, revision, {});
}

std::shared_ptr<CulpritFinder::Inquiry> CulpritFinder::next() {
  while (!ready_.empty()) {
    std::shared_ptr<Inquiry> inquiry = std::move(ready_.front());
    ready_.pop_front();
    if (allowance_ > 0) return inquiry;
    conclude(*inquiry);
  }
  return nullptr;
}

void CulpritFinder::report(std::shared_ptr<Inquiry> inquiry, std::optional<SeenFailure> failure,
                           bool complete, double seconds) {
  CulpritSearch& search = inquiry->search;
  if (std::ranges::any_of(search.suspects(),
                          [&](const auto& past) { return damages(past->order); })) {
    search.presume_damage();
  }
  if (complete) search.observe(std::move(failure));
  search.charge(seconds + kFreshWorkerSeconds);
  allowance_ -= seconds + kFreshWorkerSeconds;
  // One search at a time gets on, since its answer may shorten the others.
  search.over() ? conclude(*inquiry) : ready_.push_front(std::move(inquiry));
}

void CulpritFinder::conclude(Inquiry& inquiry) {
  const CulpritSearch& search = inquiry.search;
  const PastCase& subject = *search.subject();
  const bool accused = inquiry.first && is_finding(*inquiry.first);
  switch (search.answer()) {
    case CulpritSearch::Answer::culprit:
      convict(search.culprit(), culprit_outcome(search.evidence(), subject.order));
      break;
    case CulpritSearch::Answer::neighbours:
      add_note(inquiry.held->outcome,
               fmt::format("{} after other cases, but no single one of them causes that",
                           name_of(inquiry.first->verdict)));
      break;
    case CulpritSearch::Answer::itself:
      // A reference that crashes now and then is no fault of the subject's.
      if (const Outcome& seen = search.evidence().outcome;
          died_in_allocator(seen) || (!accused && is_finding(seen))) {
        convict(subject, own_failure(seen));
        break;
      }
      [[fallthrough]];
    case CulpritSearch::Answer::nothing:
      if (accused) inquiry.held->outcome = flaky_outcome(*inquiry.first, inquiry.held->outcome);
      break;
  }
  if (inquiry.held) settle(subject, std::move(*inquiry.held));
  revise_all(inquiry, Revision::cleared);
  --open_inquiries_;
}

void CulpritFinder::convict(const PastCase& past, const Outcome& outcome) {
  const Key key = key_of(past.task);
  if (expected_.contains(key)) {
    convictions_.emplace(key, outcome);
  } else if (findings_.insert(key).second && revise_) {
    revise_(past.task, Revision::replaced, {0, outcome, past.operator_name, past.seconds});
  }
  note_fault(past.order, outcome, outcome.verdict == Verdict::crash);
  // Whatever it does to its neighbours, they are better off without it.
  crashed_.emplace(past.order.api());
}

}  // namespace opdiff
