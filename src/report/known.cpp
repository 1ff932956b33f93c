#include "report/known.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/escape.h"
#include "base/text.h"
#include "base/yaml_file.h"
#include "pool/crash_site.h"
#include "report/traits.h"
#include "verdict/pattern.h"

namespace opdiff {
namespace {

using Names = std::vector<std::string_view>;

const std::string kNoReason;

// These choose an entry's rows. The others are held against a row's outcome.
constexpr std::array kScopeFields = {"api", "case", "check", "device", "dtypes", "id"};

// Each field, with the values that it may have. None means any pattern.
const std::map<std::string, Names>& fields() {
  static const auto kFields = [] {
    std::map<std::string, Names> all = {
        {"api", {}},
        {"case", {}},
        {"check", {}},
        {"device", {}},
        {"id", {}},
        {"message", {}},
        {"stack", {}},
        {"verdict", {kVerdictNames.begin() + 1, kVerdictNames.end()}},
        {"kind", {kKindNames.begin(), kKindNames.end()}},
        {"stage", {kStageNames.begin(), kStageNames.end()}}};

    for (const DTypeInfo& dtype : kDTypes) all["dtypes"].push_back(dtype.name);
    return all;
  }();
  return kFields;
}

std::vector<std::string> read_patterns(const YamlFile& file, const YamlFile::Member& member) {
  const auto field = fields().find(member.key);
  if (field == fields().end()) {
    std::string names;
    for (const auto& [name, choices] : fields()) names += name + ", ";
    file.fail(member.where,
              fmt::format("unknown key \"{}\"; the keys are {}reason", member.key, names));
  }
  const Names& choices = field->second;
  std::vector<std::string> values = file.values(member);
  for (const std::string& value : values) {
    if (value.empty()) file.fail(member.where, member.key + " is empty");
    if (member.key == "id" &&
        (value.size() != 16 || value.find_first_not_of("0123456789abcdef") != std::string::npos)) {
      file.fail(member.where, fmt::format("id: \"{}\" is not a row's id of 16 hex digits", value));
    }
    if (choices.empty() || std::ranges::count(choices, value) > 0) continue;
    file.fail(member.where, fmt::format("{}: \"{}\" is not one of {}", member.key, value,
                                        fmt::join(choices, ", ")));
  }
  return values;
}

Known::Entry read_entry(const YamlFile& file, const YAML::Node& node) {
  Known::Entry entry{file.place(node)};
  for (const auto& member : file.members(node, "an entry with keys such as api and reason")) {
    if (member.key != "reason") {
      entry.patterns[member.key] = read_patterns(file, member);
    } else if (member.value.IsScalar()) {
      entry.reason = trim(member.value.Scalar());
    }
  }
  if (entry.reason.empty()) file.fail(node, "this entry has no reason");
  if (entry.patterns.empty()) file.fail(node, "this entry would accept everything; add an api");
  return entry;
}

// A field that the entry lacks allows anything.
bool allows(const Known::Patterns& patterns, std::string_view field, std::string_view text,
            bool (*matches)(std::string_view, std::string_view) = matches_whole) {
  const auto found = patterns.find(field);
  return found == patterns.end() ||
         std::ranges::any_of(found->second,
                             [&](const std::string& pattern) { return matches(pattern, text); });
}

void file_under(PatternIndex& index, const Known::Patterns& patterns, std::string_view field,
                size_t number) {
  const auto found = patterns.find(field);
  if (found == patterns.end()) return index.add("*", number);
  for (const std::string& pattern : found->second) index.add(pattern, number);
}

void sort_without_repeats(std::vector<size_t>& numbers) {
  std::ranges::sort(numbers);
  numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
}

bool allows_dtypes(const Known::Patterns& patterns, const std::optional<Case>& call) {
  return call && std::ranges::all_of(call->tensors, [&](const auto& tensor) {
           return allows(patterns, "dtypes", info(tensor.dtype).name);
         });
}

bool matches_a_line(std::string_view pattern, std::string_view text) {
  return std::ranges::any_of(split(text, '\n'),
                             [&](const std::string& line) { return matches_part(pattern, line); });
}

bool accepts(const Known::Patterns& patterns, const Outcome& outcome) {
  return (is_finding(outcome) || patterns.contains("verdict")) &&
         allows(patterns, "verdict", name_of(outcome.verdict)) &&
         allows(patterns, "kind", outcome.kind ? name_of(*outcome.kind) : "") &&
         allows(patterns, "stage", outcome.stage ? name_of(*outcome.stage) : "") &&
         allows(patterns, "message", outcome.message, matches_part) &&
         (!patterns.contains("stack") ||
          allows(patterns, "stack", text_detail(outcome.details, "native_stack"), matches_a_line));
}

// YAML cannot hold every byte, but a star matches them all.
std::string quoted_pattern(std::string pattern) {
  if (YAML::Load(yaml_quoted(pattern)).Scalar() != pattern) {
    std::ranges::replace_if(
        pattern, [](char c) { return c < ' ' || c > '~'; }, '*');
  }
  return yaml_quoted(pattern);
}

std::string entry_for(const Failures& sample, const std::string& message) {
  const FailureSymptom& symptom = sample.symptom;
  const bool heap = symptom.variant == kCorruptedHeap;
  std::string text =
      fmt::format("- api: {}\n  check: {}\n  verdict: {}\n",
                  yaml_quoted(symptom.operator_name.empty() ? "*" : symptom.operator_name),
                  symptom.check, heap ? "[crash, flaky]" : name_of(symptom.verdict));
  const auto add = [&](std::string_view key, std::string_view value) {
    text += fmt::format("  {}: {}\n", key, value);
  };
  if (symptom.kind) add("kind", name_of(*symptom.kind));
  if (symptom.stage) add("stage", name_of(*symptom.stage));
  add("device", yaml_quoted(sample.smallest.device));
  if (!message.empty()) add("message", quoted_pattern(message));
  if (heap) add("stack", fmt::format("[\"{}\"]", fmt::join(kAllocatorFrames, "\", \"")));
  if (!symptom.site.empty()) add("stack", quoted_pattern(symptom.site));
  return text;
}

std::string ids_of(std::vector<Example> examples) {
  // So that the file does not change with the order in which the workers finished.
  std::ranges::sort(examples, {}, [](const Example& one) { return std::tie(one.text, one.id); });
  std::string text = "  id:\n";
  for (const Example& example : examples) {
    // YAML ends a comment at some characters beyond ASCII too.
    text += fmt::format("    - \"{}\"  # {}\n", id_text(example.id),
                        one_ascii_line(shorten(example.text, 200)));
  }
  return text;
}

}  // namespace

Known::Known(std::string name, std::string text) : name_(std::move(name)), text_(std::move(text)) {
  const YamlFile file(name_, text_);
  if (!file.root().IsSequence() && !file.root().IsNull()) {
    file.fail(file.root(), "expected a list of entries, each starting with \"- \"");
  }
  std::map<Patterns, size_t> numbers;
  for (const YAML::Node& node : file.root()) {
    Entry& entry = entries_.emplace_back(read_entry(file, node));
    Patterns scope;
    for (const char* field : kScopeFields) scope.insert(entry.patterns.extract(field));
    const auto [found, is_new] = numbers.try_emplace(scope, scopes_.size());
    if (is_new) add_scope(std::move(scope));
    entry.scope = found->second;
    file_under(scopes_[entry.scope].by_message, entry.patterns, "message", entries_.size() - 1);
  }
}

void Known::add_scope(Patterns patterns) {
  if (const auto ids = patterns.extract("id")) {
    for (const std::string& id : ids.mapped()) by_id_.emplace(id, scopes_.size());
  } else if (patterns.contains("case")) {
    file_under(by_case_, patterns, "case", scopes_.size());
  } else {
    file_under(by_api_, patterns, "api", scopes_.size());
  }
  scopes_.push_back({std::move(patterns)});
}

Known Known::read(const std::string& file) {
  return file.empty() ? Known() : Known(file, read_file(file));
}

Known Known::of(const Store& store, const std::string& file) {
  if (!file.empty()) return read(file);
  return {store.meta("known_file").value_or(""), store.meta("known").value_or("")};
}

void Known::save_in(Store& store) const {
  if (text_.empty() && !store.meta("known")) return;
  store.set_meta("known_file", name_);
  store.set_meta("known", text_);
}

std::vector<size_t> Known::scopes_for(const Row& row) const {
  std::vector<size_t> found;
  for (auto [at, end] = by_id_.equal_range(id_text(row.id)); at != end; ++at) {
    found.push_back(at->second);
  }
  by_case_.find(row.text, found);
  by_api_.find(row.api, found);
  if (operator_of(row) != row.api) by_api_.find(operator_of(row), found);
  sort_without_repeats(found);

  std::optional<Case> call;
  std::erase_if(found, [&](size_t number) {
    const Patterns& patterns = scopes_[number].patterns;
    if (!(allows(patterns, "api", row.api) || allows(patterns, "api", operator_of(row))) ||
        !allows(patterns, "check", row.check) || !allows(patterns, "device", row.device) ||
        !allows(patterns, "case", row.text, matches_part)) {
      return true;
    }
    if (!patterns.contains("dtypes")) return false;
    if (!call) call = try_parse(row.text);
    return !allows_dtypes(patterns, call);
  });
  return found;
}

const std::string& Known::match_outcome(const std::vector<size_t>& scopes, const Outcome& outcome) {
  std::vector<size_t> candidates;
  for (const size_t number : scopes) scopes_[number].by_message.find(outcome.message, candidates);
  sort_without_repeats(candidates);
  std::erase_if(candidates,
                [&](size_t number) { return !accepts(entries_[number].patterns, outcome); });
  for (const size_t number : candidates) ++entries_[number].matched;
  return candidates.empty() ? kNoReason : entries_[candidates[0]].reason;
}

const std::string& Known::match(const Row& row, const Visit& visit) {
  const bool finding = is_finding(row.outcome);
  if (entries_.empty() && !(finding && visit)) return kNoReason;
  const std::vector<size_t> scopes = scopes_for(row);
  const bool passed = row.outcome.verdict == Verdict::pass;
  for (const size_t number : scopes) scopes_[number].concerned += passed || finding;
  if (!finding) return passed ? kNoReason : match_outcome(scopes, row.outcome);
  const std::string* first = nullptr;
  for (const Row& failure : failures_of(row)) {
    const std::string& reason = match_outcome(scopes, failure.outcome);
    if (visit) visit(failure, reason);
    if (first == nullptr || reason.empty()) first = &reason;
  }
  return *first;
}

std::string known_file_for(const std::vector<Group>& groups, const std::string& reason,
                           bool any_case) {
  std::string text;
  for (const Group& group : groups) {
    std::map<std::string, std::vector<Example>> entries;
    for (const Failures& sample : group.symptoms) {
      std::map<std::string, std::vector<Example>> by_message;
      for (const Example& example : sample.examples) by_message[example.message].push_back(example);
      for (const auto& [message, examples] : by_message) {
        std::ranges::copy(examples, std::back_inserter(entries[entry_for(sample, message)]));
      }
    }
    text += fmt::format("\n# {}\n", one_ascii_line(shorten(title_of(group), 200)));
    for (const auto& [entry, examples] : entries) {
      text += fmt::format("{}  reason: {}\n{}", entry,
                          yaml_quoted(group.label.empty() ? reason : group.label),
                          any_case ? "" : ids_of(examples));
    }
  }
  return text;
}

}  // namespace opdiff
