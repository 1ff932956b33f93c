#include "report/summary.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace opdiff {
namespace {

constexpr size_t kMostApis = 30;

struct ApiCounts {
  std::string api;
  int64_t cases = 0;
  int64_t findings = 0;
  std::map<Verdict, int64_t> by_verdict;
};

std::vector<ApiCounts> apis_with_findings(const std::vector<Tally>& tallies) {
  std::vector<ApiCounts> apis;
  for (const Tally& tally : tallies) {
    if (apis.empty() || apis.back().api != tally.api) apis.push_back({tally.api});
    apis.back().cases += tally.count;
    if (!is_finding(tally.verdict, tally.side)) continue;
    apis.back().findings += tally.count;
    apis.back().by_verdict[tally.verdict] += tally.count;
  }
  std::erase_if(apis, [](const ApiCounts& api) { return api.findings == 0; });
  std::stable_sort(apis.begin(), apis.end(),
                   [](const ApiCounts& a, const ApiCounts& b) { return a.findings > b.findings; });
  return apis;
}

}  // namespace

Summary::Summary(const Store& store) : tallies_(store.tallies()) {
  for (const Tally& tally : tallies_) {
    by_verdict_[static_cast<size_t>(tally.verdict)] += tally.count;
    if (is_finding(tally.verdict, tally.side)) findings_ += tally.count;
  }
}

void Summary::print(Terminal& terminal) const {
  terminal.print_line();
  for (size_t i = 0; i < kVerdictNames.size(); ++i) {
    const Style style = by_verdict_[i] == 0 ? Style::dim : style_of(static_cast<Verdict>(i));
    terminal.print_line(terminal.styled(
        fmt::format("  {:<12}{:>10}", kVerdictNames[i], with_commas(by_verdict_[i])), style));
  }

  const std::vector<ApiCounts> apis = apis_with_findings(tallies_);
  if (apis.empty()) return;
  terminal.print_line("\n" + terminal.styled("Findings by API", Style::bold));
  for (size_t i = 0; i < std::min(apis.size(), kMostApis); ++i) {
    std::vector<std::string> parts;
    for (const auto& [verdict, count] : apis[i].by_verdict) {
      parts.push_back(fmt::format("{} {}", with_commas(count), name_of(verdict)));
    }
    terminal.print_line(terminal.styled(fmt::format(
        "  {:<48} {} of {}", apis[i].api, fmt::join(parts, ", "), with_commas(apis[i].cases))));
  }
  if (apis.size() > kMostApis) {
    terminal.print_line(fmt::format("  and {} more", apis.size() - kMostApis));
  }
}

}  // namespace opdiff
