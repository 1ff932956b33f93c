#include "report/groups.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "base/hash.h"
#include "base/text.h"
#include "report/traits.h"

namespace opdiff {
namespace {

constexpr size_t kMostExamples = 5;
constexpr size_t kLongestExample = 400;
// Fewer cases share too much by chance.
constexpr size_t kLeastCasesWithTraits = 8;

void keep_common(std::vector<std::string>& traits, const std::vector<std::string>& others) {
  std::erase_if(traits, [&](const auto& one) { return std::ranges::count(others, one) == 0; });
}

// The id breaks ties, so that the order of the rows does not matter.
auto size_key(double elements, const Row& row) {
  return std::tuple(elements, row.text.size(), row.id, row.failure);
}

// A sample of the plain call on typical values comes first.
auto plainness(const Failures& sample) {
  const FailureSymptom& symptom = sample.symptom;
  return std::tuple(severity(sample.smallest.outcome), !symptom.family.empty(),
                    symptom.check != "accuracy", size_key(sample.elements, sample.smallest));
}

size_t overlap(const std::vector<uint64_t>& few, const std::vector<uint64_t>& sorted) {
  return std::ranges::count_if(
      few, [&](uint64_t one) { return std::ranges::binary_search(sorted, one); });
}

}  // namespace

const std::vector<uint64_t>& Grouper::Node::distinct_cases() const {
  if (sorted != cases.size()) {
    std::ranges::sort(cases);
    cases.erase(std::unique(cases.begin(), cases.end()), cases.end());
    sorted = cases.size();
  }
  return cases;
}

std::vector<std::string> Grouper::Node::traits() const {
  std::vector<std::string> common = symptoms.begin()->second.traits;
  for (const auto& [symptom, sample] : symptoms) keep_common(common, sample.traits);
  return common;
}

size_t Grouper::node_for(const Cause& cause, const std::string& label) {
  const auto [found, is_new] = by_owner_[{cause.owner, label}].try_emplace(cause, nodes_.size());
  if (is_new) nodes_.push_back({cause, label});
  return found->second;
}

Sighting Grouper::add(const Row& row, const std::string& label, const std::string& note) {
  const std::optional<Case> call = try_parse(row.text);
  FailureSymptom symptom = symptom_of(row, call);
  Cause cause = cause_of(row, symptom);
  std::set<std::string>& messages = messages_[symptom.operator_name];
  const std::string message = cause.complaint;
  if (messages.size() < kMostMessagesPerOperator) messages.insert(message);
  const bool assorted = !messages.contains(message);
  if (assorted) {
    symptom.message = symptom.site = "";
    symptom.variant = "assorted messages";
    cause = {symptom.operator_name, symptom.verdict, symptom.kind, symptom.stage, symptom.variant};
  }
  const size_t number = node_for(cause, label);
  Node& node = nodes_[number];
  node.cases.push_back(hash_bytes(row.text));

  Failures& sample = node.symptoms[symptom];
  const bool first = sample.count++ == 0;
  const double elements = call ? input_elements(*call) : 0;
  if (first || size_key(elements, row) < size_key(sample.elements, sample.smallest)) {
    sample.symptom = symptom;
    sample.smallest = row;
    sample.elements = elements;
    sample.note = note;
  }
  if (list_all_ || sample.examples.size() < kMostExamples) {
    sample.examples.push_back({row.id, shorten(row.text, kLongestExample),
                               symptom.message.empty() ? "" : message_pattern(row.outcome)});
  }
  sample.apis.insert(row.api);
  sample.main_dtypes.insert(call ? main_dtype(*call) : "");
  if (call) {
    for (const TensorSpec& tensor : call->tensors) sample.dtypes.emplace(info(tensor.dtype).name);
  }
  if (first && call) {
    sample.traits = traits_of(*call);
  } else if (!sample.traits.empty()) {
    keep_common(sample.traits, call ? traits_of(*call) : std::vector<std::string>());
  }

  // The evidence is weighed again whenever it has doubled.
  if (std::has_single_bit(uint64_t(++node.count))) node.root = root_of(number);
  const int64_t count = ++nodes_[node.root].sightings;
  return {node.root, number, count == 1, first, count};
}

size_t Grouper::root_of(size_t number) const {
  const Node& node = nodes_[number];
  size_t best = number;
  size_t most = 0;
  for (const auto& [cause, candidate] : by_owner_.at({node.cause.owner, node.label})) {
    const CauseEvidence evidence = explains(cause, node.cause);
    if (evidence == CauseEvidence::never) continue;
    const Node& basic = nodes_[candidate];
    const size_t cases = node.distinct_cases().size();
    size_t explained = cases;
    if (evidence == CauseEvidence::same_cases) {
      explained = overlap(node.distinct_cases(), basic.distinct_cases());
    } else if (evidence == CauseEvidence::same_traits &&
               basic.distinct_cases().size() >= kLeastCasesWithTraits) {
      const std::vector<std::string> own = node.traits();
      const auto is_shared = [&](const std::string& trait) {
        return is_of_dtype_or_spelling(trait) || std::ranges::count(own, trait) > 0;
      };
      if (!std::ranges::all_of(basic.traits(), is_shared)) continue;
    }
    if (4 * explained >= 3 * cases && explained > most)
      std::tie(best, most) = std::pair(candidate, explained);
  }
  return best == number ? number : root_of(best);
}

Group Grouper::merged(size_t root, const std::vector<size_t>& members) const {
  std::vector<Failures> symptoms;
  std::vector<uint64_t> cases;
  for (const size_t member : members) {
    for (const auto& [symptom, sample] : nodes_[member].symptoms) symptoms.push_back(sample);
    std::ranges::copy(nodes_[member].distinct_cases(), std::back_inserter(cases));
  }
  const auto& own = nodes_[root].symptoms;
  std::ranges::sort(symptoms, {}, [&](const Failures& sample) {
    const auto found = own.find(sample.symptom);
    const bool explained = found == own.end() || found->second.smallest.id != sample.smallest.id;
    return std::pair(explained, plainness(sample));
  });
  std::ranges::sort(cases);

  Group group{symptoms[0], nodes_[root].cause, nodes_[root].label,
              std::unique(cases.begin(), cases.end()) - cases.begin()};
  group.count = 0;
  for (const Failures& sample : symptoms) {
    group.count += sample.count;
    group.operators.insert(sample.symptom.operator_name);
    group.apis.insert(sample.apis.begin(), sample.apis.end());
    group.dtypes.insert(sample.dtypes.begin(), sample.dtypes.end());
    group.main_dtypes.insert(sample.main_dtypes.begin(), sample.main_dtypes.end());
    keep_common(group.traits, sample.traits);
  }
  group.symptoms = std::move(symptoms);
  return group;
}

Group Grouper::group(size_t own) const {
  const size_t root = root_of(own);
  std::vector<size_t> members;
  for (const auto& [key, number] : by_owner_.at({nodes_[root].cause.owner, nodes_[root].label})) {
    if (root_of(number) == root) members.push_back(number);
  }
  return merged(root, members);
}

std::vector<Group> Grouper::ranked() const {
  std::vector<Group> groups;
  for (const auto& [owner, numbers] : by_owner_) {
    std::map<Cause, std::vector<size_t>> members;
    for (const auto& [cause, number] : numbers)
      members[nodes_[root_of(number)].cause].push_back(number);
    for (const auto& [cause, list] : members) groups.push_back(merged(numbers.at(cause), list));
  }
  std::ranges::stable_sort(groups, {}, [](const Group& group) {
    const int rare = std::max(rarity(group.cause), 2 * int(!group.symptom.family.empty()));
    return std::tuple(severity(group.smallest.outcome), group.cause.kind == Kind::rounding, rare,
                      -std::ssize(group.operators), -group.cases);
  });
  return groups;
}

}  // namespace opdiff
