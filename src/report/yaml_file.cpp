#include "report/yaml_file.h"

#include <fmt/format.h>

#include <set>

#include "base/error.h"
#include "base/text.h"

namespace opdiff {

YamlFile::YamlFile(std::string name, const std::string& text) : name_(std::move(name)) {
  try {
    const std::vector<YAML::Node> documents = YAML::LoadAll(text);
    if (documents.size() > 1) fail(documents[1], "expected one YAML document, and this is another");
    if (!documents.empty()) root_ = documents[0];
  } catch (const YAML::Exception& error) {
    const bool alias = contains(error.msg, "anchor") || contains(error.msg, "alias");
    throw UserError(fmt::format("{}:{}: {}{}", name_, error.mark.line + 1, error.msg,
                                alias ? " (a value that starts with * needs quotes)" : ""));
  }
}

std::string YamlFile::place(const YAML::Node& node) const {
  return fmt::format("{}:{}", name_, node.Mark().line + 1);
}

void YamlFile::fail(const YAML::Node& node, const std::string& message) const {
  throw UserError(place(node) + ": " + message);
}

std::vector<YamlFile::Member> YamlFile::members(const YAML::Node& node,
                                                const std::string& wanted) const {
  if (!node.IsMap() && !node.IsNull()) fail(node, "expected " + wanted);
  std::vector<Member> members;
  std::set<std::string> seen;
  for (const auto& item : node) {
    const std::string& key = item.first.Scalar();
    if (!seen.insert(key).second) fail(item.first, fmt::format("\"{}\" is given twice", key));
    members.push_back({key, item.first, item.second});
  }
  return members;
}

std::vector<std::string> YamlFile::values(const Member& member) const {
  if (member.value.IsScalar()) return {member.value.Scalar()};
  std::vector<std::string> values;
  if (member.value.IsSequence()) {
    for (const YAML::Node& item : member.value) {
      if (item.IsScalar()) values.push_back(item.Scalar());
    }
  }
  if (values.empty() || values.size() != member.value.size()) {
    fail(member.where, fmt::format("\"{}\" needs a value or a list of values", member.key));
  }
  return values;
}

std::string yaml_quoted(const std::string& text) {
  YAML::Emitter emitter;
  emitter << YAML::DoubleQuoted << text;
  return emitter.c_str();
}

}  // namespace opdiff
