// Finds the few traits that a group's cases share and its operator's passing cases lack.
#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "report/groups.h"
#include "report/traits.h"

namespace opdiff {
namespace {

constexpr size_t kMostTraits = 40;
constexpr size_t kMostNamed = 3;
constexpr size_t kMostCombinations = 512;
constexpr int64_t kLeastPasses = 3;
constexpr double kLeastTellingSize = 256;

class Contrast {
 public:
  explicit Contrast(Group& group) : group_(&group), traits_(group.traits) {
    traits_.resize(std::min(traits_.size(), kMostTraits));
  }

  void add_pass(const std::vector<std::string>& traits, double elements) {
    const bool as_large = elements >= group_->elements || group_->elements < kLeastTellingSize;
    uint64_t mask = as_large ? bit(traits_.size()) : 0;
    for (size_t i = 0; i < traits_.size(); ++i) {
      if (std::ranges::count(traits, traits_[i]) > 0) mask |= bit(i);
    }
    // Counting a case as having every trait can only weaken what is claimed.
    if (passes_.size() >= kMostCombinations && !passes_.contains(mask)) mask = ~uint64_t{0};
    ++passes_[mask];
  }

  void conclude() {
    const auto elements = int64_t(std::min(group_->elements, 0x1p62));
    traits_.push_back(fmt::format("{} or more", counted(elements, "input element")));
    const int64_t total = passes_with(0);
    int64_t left = total;
    uint64_t chosen = 0;
    std::vector<std::string> named;
    while (left > 0 && named.size() < kMostNamed) {
      size_t best = 0;
      for (size_t i = 1; i < traits_.size(); ++i) {
        if (passes_with(chosen | bit(i)) < passes_with(chosen | bit(best))) best = i;
      }
      // A trait that most passing cases have too explains nothing.
      if (passes_with(chosen | bit(best)) * 2 > left) break;
      chosen |= bit(best);
      left = passes_with(chosen);
      named.push_back(traits_[best]);
    }
    if (named.empty() || total < kLeastPasses || left * 3 > total) return;
    group_->contrast =
        fmt::format("{} ({} of {})", fmt::join(named, " and "),
                    left == 0 ? "none" : with_commas(left), counted(total, "passing case"));
  }

 private:
  static uint64_t bit(size_t index) { return uint64_t{1} << index; }

  int64_t passes_with(uint64_t traits) const {
    int64_t total = 0;
    for (const auto& [mask, count] : passes_) total += (mask & traits) == traits ? count : 0;
    return total;
  }

  Group* group_;
  std::vector<std::string> traits_;     // the bit after theirs stands for the size
  std::map<uint64_t, int64_t> passes_;  // by which traits they have
};

}  // namespace

void contrast_with_passes(const Store& store, std::vector<Group>& groups) {
  if (groups.empty()) return;
  std::vector<Contrast> all(groups.begin(), groups.end());
  std::map<std::pair<std::string, std::string>, std::vector<Contrast*>> contrasts;
  for (size_t i = 0; i < groups.size(); ++i) {
    for (const std::string& name : groups[i].operators)
      contrasts[{name, groups[i].symptom.check}].push_back(&all[i]);
  }
  store.for_each_row(
      [&](const Row& row) {
        const auto found = contrasts.find({operator_of(row), row.check});
        if (found == contrasts.end()) return;
        const std::optional<Case> call = try_parse(row.text);
        if (!call) return;
        const std::vector<std::string> traits = traits_of(*call);
        for (Contrast* contrast : found->second) contrast->add_pass(traits, input_elements(*call));
      },
      "verdict = 'pass'");
  for (Contrast& contrast : all) contrast.conclude();
}

}  // namespace opdiff
