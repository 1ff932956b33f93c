#include "report/matrix.h"

#include <algorithm>

#include "checks/checks.h"
#include "report/traits.h"

namespace opdiff {
namespace {

// These need nothing but the call's own kernels.
constexpr std::array<std::string_view, 7> kPlainChecks = {"accuracy", "smoke", "perf", "record",
                                                          "replay",   "e2e",   "ulp"};

}  // namespace

std::optional<Standing> standing_of(const Row& row, bool accepted) {
  const Outcome& outcome = row.outcome;
  if (outcome.stage == Stage::parse || row.excluded) return std::nullopt;
  if (is_finding(outcome)) return accepted ? Standing::known : Standing::wrong;
  switch (outcome.verdict) {
    case Verdict::pass:
      return outcome.reference.empty() || outcome.reference == "subject" ? Standing::consistent
                                                                         : Standing::works;
    case Verdict::unsupported:
      return std::ranges::count(kPlainChecks, row.check) > 0 ? Standing::missing
                                                             : Standing::lacking;
    case Verdict::invalid:
    case Verdict::skipped:
      return Standing::untried;
    default:
      return Standing::unchecked;
  }
}

Standing MatrixCell::standing() const {
  const auto first =
      Standing(std::ranges::find_if(rows, [](int32_t count) { return count > 0; }) - rows.begin());
  return first == Standing::works && rows[size_t(Standing::missing)] > 0 ? Standing::partial
                                                                         : first;
}

void Matrix::add(const Row& row, bool accepted) {
  const std::optional<Standing> standing = standing_of(row, accepted);
  if (!standing) return;
  const std::optional<Case> call = try_parse(row.text);
  ++operators_[operator_of(row)][{call ? main_dtype(*call) : "", row.check}]
        .rows[size_t(*standing)];
}

std::vector<std::string_view> Matrix::dtypes() const {
  std::set<std::string_view> seen;
  for (const auto& [name, cells] : operators_) {
    for (const auto& [key, cell] : cells) seen.insert(key.first);
  }
  std::vector<std::string_view> names;
  for (const DTypeInfo& dtype : kDTypes) {
    if (seen.contains(dtype.name)) names.push_back(dtype.name);
  }
  if (seen.contains("")) names.emplace_back();
  return names;
}

std::vector<std::string> Matrix::checks() const {
  std::set<std::string> seen;
  for (const auto& [name, cells] : operators_) {
    for (const auto& [key, cell] : cells) seen.insert(key.second);
  }
  std::vector<std::string> names;
  for (const Check& check : all_checks()) {
    if (seen.erase(std::string(check.name)) > 0) names.emplace_back(check.name);
  }
  names.insert(names.end(), seen.begin(), seen.end());
  return names;
}

}  // namespace opdiff
