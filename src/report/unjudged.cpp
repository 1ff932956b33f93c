#include "report/unjudged.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/hash.h"
#include "base/text.h"
#include "recording/archive.h"
#include "report/symptom.h"
#include "verdict/pattern.h"

namespace opdiff {
namespace {

constexpr size_t kMostSlipsKept = 1000;
constexpr size_t kLongestReason = 300;
constexpr size_t kReasonsShown = 3;
// A reason that first turns up after so many others is not among the commonest.
constexpr size_t kMostReasonsKept = 10'000;

std::string without_name(std::string text, const std::string& name) {
  for (size_t at = 0; !name.empty() && (at = text.find(name, at)) != std::string::npos; ++at) {
    text.replace(at, name.size(), "*");
  }
  return text;
}

}  // namespace

bool is_slip(const Row& row) { return row.outcome.stage == Stage::parse || lacks_recording(row); }

void Slips::add(const Row& row) {
  if (!seen_.insert(hash_bytes(row.text)).second) return;
  if (row.outcome.stage != Stage::parse) ++lacking_recordings_;
  if (first_.size() == kMostSlipsKept) return;
  first_.push_back({shorten(row.text, kLongestReason),
                    shorten(first_line(row.outcome.message), kLongestReason)});
}

std::string Slips::phrase() const {
  std::vector<std::string> parts;
  if (const int64_t lines = count() - lacking_recordings_; lines > 0) {
    parts.push_back(counted(lines, "line") + " with a syntax error or an unknown name");
  }
  if (lacking_recordings_ > 0) {
    parts.push_back(counted(lacking_recordings_, "case") + " without a usable recording");
  }
  return fmt::format("{}", fmt::join(parts, " and "));
}

void Reasons::add(const Row& row) {
  const Verdict verdict = row.outcome.verdict;
  if (verdict < Verdict::invalid || verdict > Verdict::unchecked) return;
  const std::string_view line = headline(row.outcome);
  std::string example = shorten(line.substr(0, line.find(" (at /")), kLongestReason);
  const std::string key =
      generalise(without_name(without_name(example, row.api), row.operator_name));
  auto& reasons = by_verdict_[verdict];
  if (reasons.size() >= kMostReasonsKept && !reasons.contains(key)) return;
  Reason& reason = reasons.try_emplace(key, Reason{verdict}).first->second;
  // The least, so that the order of the rows does not matter.
  if (reason.count++ == 0 || example < reason.example) reason.example = std::move(example);
}

std::vector<Reasons::Reason> Reasons::commonest() const {
  std::vector<Reason> shown;
  for (const auto& [verdict, reasons] : by_verdict_) {
    std::vector<Reason> ranked;
    for (const auto& [key, reason] : reasons) ranked.push_back(reason);
    std::ranges::stable_sort(ranked, std::greater(), &Reason::count);
    ranked.resize(std::min(ranked.size(), kReasonsShown));
    shown.insert(shown.end(), ranked.begin(), ranked.end());
  }
  return shown;
}

}  // namespace opdiff
