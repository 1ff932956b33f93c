#include "ulp/ledger.h"

#include <algorithm>
#include <cfloat>
#include <utility>

#include "ulp/measure_kernels.h"
#include "ulp/meter.h"

namespace opdiff::screening {
namespace {

using exact::Quad;
namespace quad = exact::quad;

// In one question to the reference.
constexpr size_t kMostOpen = 2048;
// A gradient with a smaller error is taken as it is, even at a kink.
constexpr double kLeastKinkUlps = 2;

// A complex number goes by its larger part, and is infinite if either is.
template <class Number>
double deciding_part(const std::array<Number, 2>& x, DType dtype) {
  const auto re = static_cast<double>(x[0]), im = static_cast<double>(x[1]);
  if (!is_complex(dtype)) return re;
  if (std::isinf(re) || std::isinf(im)) return HUGE_VAL;
  return std::isnan(re) || std::isnan(im) ? NAN : std::max(std::abs(re), std::abs(im));
}

Quad distance_to(const OpenResult& open, const ExactNumber& value) {
  return std::max(quad::fabs(open.result[0] - value[0]), quad::fabs(open.result[1] - value[1]));
}

double error_in_ulps(const OpenResult& open, const ExactNumber& value) {
  const DTypeInfo& format = info(open.dtype);
  const Quad size = std::max(quad::fabs(value[0]), quad::fabs(value[1]));
  int exponent = 0;
  quad::frexp(std::max<Quad>(size + size * kBinadeMargin, format.smallest_normal), &exponent);
  const Quad error = quad::ldexp(distance_to(open, value), 1 - exponent) / format.epsilon;
  // Sums of errors stay finite.
  return static_cast<double>(std::min<Quad>(error, 0x1p960));
}

// Only a narrow enclosure can stand in for the reference.
bool contradicts(const OpenResult& open, Quad value) {
  const double size = std::max<double>(std::abs(open.lead + open.rest), FLT_MIN);
  if (!(open.kind ? has_error(*open.kind) : size <= FLT_MAX && open.radius <= size * 0x1p-30)) {
    return false;
  }
  return !(quad::fabs(value - open.lead - open.rest) <= open.radius + size * 0x1p-64);
}

}  // namespace

RecordMarks ProvenRecord::marks() const {
  return {at_least_, at_least_ + (ties_ > UlpMeter::kMostTies ? UlpMeter::kTieUlps : 0)};
}

void ProvenRecord::note(double high_bound, double proven) {
  if (proven > at_least_ + UlpMeter::kTieUlps) ties_ = 0;
  if (high_bound <= at_least_ + UlpMeter::kTieUlps && ties_ <= UlpMeter::kMostTies) ++ties_;
  at_least_ = std::max(at_least_, proven);
}

OperandsAre UlpLedger::operands_are(const OperandParts& at) const {
  OperandsAre all = OperandsAre::ordinary;
  const std::vector<DType>& dtypes = asker_.part_dtypes();
  for (size_t i = 0; i < dtypes.size(); ++i) all = std::max(all, operand_is(at[i], dtypes[i]));
  return all;
}

UlpLedger::Account& UlpLedger::account(UlpKind kind, const OperandParts& at) {
  const bool by_second = is_complex(asker_.dtypes()[0]) && std::abs(at[1]) > std::abs(at[0]);
  const int binade = kind == UlpKind::measured ? UlpTally::binade_of(at[by_second ? 1 : 0]) : 0;
  return accounts_.try_emplace({kind, binade}, Account{kind}).first->second;
}

RecordMarks UlpLedger::marks(const Account& account) const {
  const RecordMarks own = account.record.marks(), all = last_place_.marks();
  if (account.kind != UlpKind::measured) return own;
  return {std::min(own.low, all.low), std::min(own.high, all.high)};
}

void UlpLedger::raise_records(const OpenResult& result, Account& account, double low_bound) {
  const double high = result.kind ? result.high : low_bound;
  if (account.record.marks().passed_by(low_bound, high)) account.record.note(high, low_bound);
  if (account.kind != UlpKind::measured || !last_place_.marks().passed_by(low_bound, high)) return;
  const bool is_new = std::ranges::none_of(leaders_, [&](const Leader& leader) {
    return leader.question.at == result.question.at &&
           leader.question.operand == result.question.operand;
  });
  if (is_new) {
    leaders_.insert(
        std::ranges::upper_bound(leaders_, low_bound, std::greater(), &Leader::low_bound),
        {low_bound, result.question});
  }
  if (leaders_.size() > UlpTally::kWorst) leaders_.pop_back();
  if (leaders_.size() == UlpTally::kWorst) last_place_.note(high, leaders_.back().low_bound);
}

void UlpLedger::nominate(OpenResult result, Account& account, double low_bound, double high_bound) {
  result.kind = account.kind;
  result.record = &account.record;
  result.high = high_bound;
  raise_records(result, account, low_bound);
  refer(result);
}

void UlpLedger::refer(const OpenResult& result) {
  open_.push_back(result);
  if (open_.size() < kMostOpen) return;
  drop_beaten();
  if (open_.size() > kMostOpen / 2) settle();
}

void UlpLedger::drop_beaten() {
  std::erase_if(open_, [&](const OpenResult& open) {
    if (open.record == nullptr || open.high >= open.record->at_least()) return false;
    return open.kind != UlpKind::measured || open.high < last_place_.at_least();
  });
}

void UlpLedger::settle() {
  drop_beaten();
  const std::vector<OpenResult> results = std::exchange(open_, {});
  std::vector<ExactQuestion> questions;
  questions.reserve(results.size());
  for (const OpenResult& open : results) questions.push_back(open.question);
  std::vector<ExactNumber> values = asker_.answers(questions);

  std::vector<UlpKind> kinds;
  std::vector<size_t> suspects;
  std::vector<ExactNumber> slopes;
  questions.clear();
  for (size_t i = 0; i < results.size(); ++i) {
    const OpenResult& open = results[i];
    if (contradicts(open, values[i][0])) {
      values[i] = {Quad{open.lead} + open.rest, 0};
      ++tally_.overruled;
    }
    const KindRule rule{info(open.dtype).part, open.question.operand >= 0};
    kinds.push_back(open.kind.value_or(rule.kind(operands_are(open.question.at),
                                                 deciding_part(values[i], open.dtype),
                                                 deciding_part(open.result, open.dtype))));
    // The screen counts nothing at a kink.
    if (rule.backward && !open.kind && has_error(kinds[i]) &&
        error_in_ulps(open, values[i]) > kLeastKinkUlps) {
      suspects.push_back(i);
      questions.push_back(open.question);
      slopes.push_back(values[i]);
    }
  }
  const std::vector<Quad> jumps = asker_.jumps(questions, slopes);
  for (size_t k = 0; k < suspects.size(); ++k) {
    const size_t i = suspects[k];
    if (2 * jumps[k] >= distance_to(results[i], values[i])) kinds[i] = UlpKind::undefined;
  }
  for (size_t i = 0; i < results.size(); ++i) enter(results[i], kinds[i], values[i]);
}

void UlpLedger::enter(const OpenResult& result, UlpKind kind, const ExactNumber& value) {
  const double error = has_error(kind) ? error_in_ulps(result, value) : 0;
  const OperandParts& at = result.question.at;
  Account& into = account(kind, at);
  if (result.error != nullptr) *result.error = kind == UlpKind::measured ? error : 0;
  if (!result.kind) {
    ++into.bin.count;
    into.bin.rounded += has_error(kind) && error <= 0.5 ? 1 : 0;
    into.bin.sum += error;
    raise_records(result, into, error);
  }
  const bool may_lead = kind == UlpKind::measured && (tally_.worst.size() < UlpTally::kWorst ||
                                                      error > tally_.worst.back().error);
  if (error <= into.bin.worst.error && !may_lead) return;

  UlpSample sample{error,
                   {at.begin(), at.begin() + std::ssize(asker_.part_dtypes())},
                   std::max(result.question.operand, 0)};
  for (int part = 0; part < parts_of(result.dtype); ++part) {
    const auto nearest = static_cast<double>(value[part]);
    sample.result.push_back(result.result[part]);
    sample.exact.push_back(nearest);
    sample.exact_rest.push_back(std::isfinite(nearest) ? static_cast<double>(value[part] - nearest)
                                                       : 0);
  }
  if (may_lead) tally_.keep_if_worst(sample);
  if (error > into.bin.worst.error) into.bin.worst = std::move(sample);
}

UlpTally UlpLedger::take() {
  settle();
  for (auto& [key, account] : accounts_) {
    if (account.bin.count == 0) continue;
    (account.kind == UlpKind::measured ? tally_.binades[key.second] : tally_.apart[account.kind]) =
        std::move(account.bin);
  }
  accounts_.clear();
  leaders_.clear();
  last_place_ = {};
  return std::exchange(tally_, {});
}

}  // namespace opdiff::screening
