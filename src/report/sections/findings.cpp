// The sections that list groups: the findings, and the calls that only the reference refuses.
#include "base/text.h"
#include "report/page_section.h"

namespace opdiff {
namespace {

constexpr size_t kMostTensors = 3;
constexpr size_t kSymptomBytes = 400'000;
constexpr size_t kLongestOfSymptom = 200;

Json failing_tensors(const Outcome& outcome) {
  Json list = Json::array();
  for (const TensorErrors& tensor : outcome.tensors) {
    if (tensor.bad == 0 || list.size() == kMostTensors) continue;
    Json item = parse_json(tensor.details);
    item["name"] = clipped(tensor.leg.empty() ? tensor.name : tensor.name + ", " + tensor.leg);
    item["elements"] = tensor.elements;
    item["bad"] = tensor.bad;
    list.push_back(std::move(item));
  }
  return list;
}

Json symptom_json(const Failures& sample) {
  return {{"id", id_text(sample.smallest)},
          {"operator", clipped(sample.symptom.operator_name)},
          {"check", clipped(sample.symptom.check)},
          {"dtypes", sample.main_dtypes},
          {"count", sample.count},
          {"case", printable(shorten(sample.smallest.text, kLongestOfSymptom))},
          {"gist", printable(shorten(gist_of(sample), kLongestOfSymptom))}};
}

Json group_json(const Group& group, const NextSteps& next_steps) {
  const Row& row = group.smallest;
  Fields examples;
  for (const Example& example : group.examples) {
    if (example.id != row.id) examples.emplace_back(id_text(example.id), example.text);
  }
  Fields commands = next_steps(row);
  // Half a command would do something else.
  std::erase_if(commands, [](const auto& step) { return step.second.size() > kLongestPageText; });
  Json item;
  item["id"] = id_text(row);
  item["operator"] = clipped(group.symptom.operator_name);
  item["check"] = clipped(row.check);
  item["verdict"] = name_of(row.outcome.verdict);
  item["kind"] = row.outcome.kind ? name_of(*row.outcome.kind) : "";
  item["stage"] = group.symptom.stage ? name_of(*group.symptom.stage) : "";
  item["reference"] = clipped(row.outcome.reference);
  item["variant"] = group.symptom.variant;
  item["count"] = group.cases;
  item["others"] = group.operators.size() - 1;
  item["reach"] = clipped(reach_of(group));
  item["symptoms"] = page_table(group.symptoms, kSymptomBytes, symptom_json);
  item["known"] = clipped(group.label);
  item["gist"] = printable(shorten(gist_of(group), 300));
  item["contrast"] = clipped(group.contrast);
  item["case"] = clipped(row.text);
  item["message"] = clipped(row.outcome.message);
  item["apis"] = first_names(group.apis);
  item["dtypes"] = group.dtypes;
  item["details"] = clipped_pairs(fields_of(row.outcome.details));
  item["tensors"] = failing_tensors(row.outcome);
  item["examples"] = clipped_pairs(examples);
  item["commands"] = clipped_pairs(commands);
  return item;
}

Json groups_json(const std::vector<Group>& groups, const PageFacts& facts) {
  return page_table(groups, facts.bytes,
                    [&](const Group& group) { return group_json(group, facts.next_steps); });
}

class FindingsSection : public PageSection {
  Json data(const PageFacts& facts) override { return groups_json(facts.summary.groups(), facts); }
};

class RefusedSection : public PageSection {
  void add(const Row& row, bool) override {
    if (row.outcome.reason == Reason::reference_refuses) grouper_.add(row);
  }
  Json data(const PageFacts& facts) override { return groups_json(grouper_.ranked(), facts); }

  Grouper grouper_;
};

}  // namespace

std::unique_ptr<PageSection> findings_section() { return std::make_unique<FindingsSection>(); }
std::unique_ptr<PageSection> refused_section() { return std::make_unique<RefusedSection>(); }

}  // namespace opdiff
