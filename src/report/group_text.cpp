// A group in words. groups.h declares these.
#include <fmt/format.h>

#include "base/text.h"
#include "report/groups.h"

namespace opdiff {
namespace {

constexpr size_t kMostInReach = 4;

std::string title_with(const FailureSymptom& symptom, std::string_view others) {
  return fmt::format("{}{}: {}{}{}",
                     symptom.operator_name.empty() ? "(no API)" : symptom.operator_name, others,
                     verdict_phrase({symptom.verdict, symptom.kind, symptom.stage, symptom.side}),
                     symptom.variant.empty() ? "" : ", " + symptom.variant,
                     symptom.check == "accuracy" ? "" : " [" + symptom.check + "]");
}

}  // namespace

std::string title_of(const FailureSymptom& symptom) { return title_with(symptom, ""); }

std::string title_of(const Group& group) {
  const int64_t others = std::ssize(group.operators) - 1;
  return title_with(group.symptom, others == 0 ? "" : " and " + counted(others, "other operator"));
}

std::string gist_of(const Failures& sample) {
  return std::string(headline(sample.smallest.outcome)) +
         (sample.symptom.site.empty() ? "" : " in " + sample.symptom.site);
}

std::string reach_of(const Group& group) {
  struct Dimension {
    std::string FailureSymptom::*field;
    std::string_view word;
  };
  constexpr std::array<Dimension, 4> kDimensions = {{{&FailureSymptom::operator_name, "in"},
                                                     {&FailureSymptom::check, "under"},
                                                     {&FailureSymptom::family, "with the fills"},
                                                     {&FailureSymptom::variant, "for"}}};
  std::vector<std::string> phrases;
  for (const auto& [field, word] : kDimensions) {
    std::set<std::string> others;
    for (const Failures& sample : group.symptoms) others.insert(sample.symptom.*field);
    others.erase(group.symptom.*field);
    others.erase("");
    if (others.empty()) continue;
    std::vector<std::string> named(others.begin(), others.end());
    if (named.size() > kMostInReach + 1) {
      named.resize(kMostInReach);
      named.push_back(fmt::format("{} more", others.size() - kMostInReach));
    }
    phrases.push_back(fmt::format("{} {}", word, fmt::join(named, ", ")));
  }
  return fmt::format("{}", fmt::join(phrases, "; "));
}

}  // namespace opdiff
