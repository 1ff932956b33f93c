#include "report/known.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "report/crash_site.h"
#include "report/details.h"
#include "report/escape.h"
#include "report/pattern.h"
#include "report/traits.h"
#include "report/yaml_file.h"

namespace opdiff {
namespace {

using Names = std::vector<std::string_view>;

// Each field, with the values that it may have. None means any pattern.
const std::map<std::string, Names>& fields() {
  static const auto kFields = [] {
    std::map<std::string, Names> all = {
        {"api", {}},
        {"case", {}},
        {"check", {}},
        {"device", {}},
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
    if (choices.empty() || std::count(choices.begin(), choices.end(), value) > 0) continue;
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
bool allows(const Known::Entry& entry, std::string_view field, std::string_view text,
            bool (*matches)(std::string_view, std::string_view) = matches_whole) {
  const auto found = entry.patterns.find(field);
  return found == entry.patterns.end() ||
         std::any_of(found->second.begin(), found->second.end(),
                     [&](const std::string& pattern) { return matches(pattern, text); });
}

bool concerns(const Known::Entry& entry, const Row& row) {
  if (!allows(entry, "check", row.check) || !allows(entry, "device", row.device) ||
      !allows(entry, "case", row.text, matches_part)) {
    return false;
  }
  if (!entry.patterns.contains("dtypes")) return true;
  const std::optional<Case> call = try_parse(row.text);
  return call && std::all_of(call->tensors.begin(), call->tensors.end(), [&](const auto& tensor) {
           return allows(entry, "dtypes", info(tensor.dtype).name);
         });
}

bool matches_a_line(std::string_view pattern, std::string_view text) {
  const std::vector<std::string> lines = split(text, '\n');
  return std::any_of(lines.begin(), lines.end(),
                     [&](const std::string& line) { return matches_part(pattern, line); });
}

bool accepts(const Known::Entry& entry, const Outcome& outcome) {
  return (is_finding(outcome) || entry.patterns.contains("verdict")) &&
         allows(entry, "verdict", name_of(outcome.verdict)) &&
         allows(entry, "kind", outcome.kind ? name_of(*outcome.kind) : "") &&
         allows(entry, "stage", outcome.stage ? name_of(*outcome.stage) : "") &&
         allows(entry, "message", outcome.message, matches_part) &&
         (!entry.patterns.contains("stack") ||
          allows(entry, "stack", text_detail(outcome.details, "native_stack"), matches_a_line));
}

// YAML cannot hold every byte, but a star matches them all.
std::string quoted_pattern(std::string pattern) {
  if (YAML::Load(yaml_quoted(pattern)).Scalar() != pattern) {
    std::replace_if(
        pattern.begin(), pattern.end(), [](char c) { return c < ' ' || c > '~'; }, '*');
  }
  return yaml_quoted(pattern);
}

std::string entry_for(const Group& group) {
  const Cause& cause = group.cause;
  const bool heap = cause.variant == kCorruptedHeap;
  std::string text =
      fmt::format("- api: {}\n  check: {}\n  verdict: {}\n",
                  yaml_quoted(cause.operator_name.empty() ? "*" : cause.operator_name), cause.check,
                  heap ? "[crash, flaky]" : name_of(cause.verdict));
  const auto add = [&](std::string_view key, std::string_view value) {
    text += fmt::format("  {}: {}\n", key, value);
  };
  if (cause.kind) add("kind", name_of(*cause.kind));
  if (cause.stage) add("stage", name_of(*cause.stage));
  if (!group.dtypes.empty()) add("dtypes", fmt::format("[{}]", fmt::join(group.dtypes, ", ")));
  if (!cause.message.empty()) add("message", quoted_pattern(cause.message));
  if (heap) add("stack", fmt::format("[\"{}\"]", fmt::join(kAllocatorFrames, "\", \"")));
  if (!cause.site.empty()) add("stack", quoted_pattern(cause.site));
  return text;
}

}  // namespace

Known::Known(std::string name, std::string text) : name_(std::move(name)), text_(std::move(text)) {
  const YamlFile file(name_, text_);
  if (!file.root().IsSequence() && !file.root().IsNull()) {
    file.fail(file.root(), "expected a list of entries, each starting with \"- \"");
  }
  for (const YAML::Node& node : file.root()) entries_.push_back(read_entry(file, node));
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

const std::vector<size_t>& Known::entries_for(const Row& row) {
  const auto [found, fresh] = by_api_.try_emplace(row.api + ' ' + row.operator_name);
  for (size_t i = 0; fresh && i < entries_.size(); ++i) {
    if (allows(entries_[i], "api", row.api) || allows(entries_[i], "api", operator_of(row))) {
      found->second.push_back(i);
    }
  }
  return found->second;
}

const std::string& Known::match(const Row& row) {
  static const std::string kNoReason;
  const std::string* reason = &kNoReason;
  if (entries_.empty()) return *reason;
  const bool judged = row.outcome.verdict == Verdict::pass || is_finding(row.outcome);
  for (const size_t index : entries_for(row)) {
    Entry& entry = entries_[index];
    const bool accepted = accepts(entry, row.outcome);
    if ((!accepted && (!judged || entry.matched > 0)) || !concerns(entry, row)) continue;
    ++entry.concerned;
    entry.matched += accepted;
    if (accepted && reason->empty()) reason = &entry.reason;
  }
  return *reason;
}

std::string known_file_for(const std::vector<Group>& groups, const std::string& reason) {
  std::string text;
  std::set<std::string> written;
  for (const Group& group : groups) {
    const std::string entry = entry_for(group);
    if (!written.insert(entry).second) continue;
    // YAML ends a comment at some characters beyond ASCII too.
    text += fmt::format("\n# {}, such as {}\n{}  reason: {}\n", counted(group.count, "case"),
                        one_ascii_line(shorten(group.smallest.text, 200)), entry,
                        yaml_quoted(group.label.empty() ? reason : group.label));
  }
  return text;
}

}  // namespace opdiff
