#include "generate/description.h"

#include <sys/wait.h>

#include <array>
#include <csignal>

#include "base/error.h"
#include "os/process.h"
#include "os/python.h"

namespace opdiff {

NLOHMANN_JSON_SERIALIZE_ENUM(ApiParameter::Kind,
                             {{ApiParameter::usual, "usual"},
                              {ApiParameter::positional_only, "positional_only"},
                              {ApiParameter::keyword_only, "keyword_only"},
                              {ApiParameter::variadic, "variadic"}})

namespace {

template <class T>
void read_field(const Json& json, const char* name, T& target) {
  if (json.contains(name)) json[name].get_to(target);
}

std::vector<ApiSignature> signatures_from(const Json& json) {
  std::vector<ApiSignature> signatures;
  for (const Json& parameters : json) {
    ApiSignature& signature = signatures.emplace_back();
    for (const Json& fields : parameters) {
      ApiParameter& parameter = signature.emplace_back();
      read_field(fields, "name", parameter.name);
      read_field(fields, "kind", parameter.kind);
      read_field(fields, "optional", parameter.optional);
      read_field(fields, "usual_value", parameter.usual_value);
      read_field(fields, "types", parameter.types);
      read_field(fields, "choices", parameter.choices);
      read_field(fields, "role", parameter.role);
      read_field(fields, "values", parameter.values);
    }
  }
  return signatures;
}

}  // namespace

ApiDescription description_from(const Json& json) {
  ApiDescription api;
  read_field(json, "api", api.api);
  read_field(json, "record", api.record);
  read_field(json, "callee", api.callee);
  read_field(json, "label", api.label);
  read_field(json, "statement", api.statement);
  api.signatures = signatures_from(json.at("signatures"));
  api.origins = json.contains("origins") ? signatures_from(json["origins"]) : api.signatures;
  for (const Json& fields : json.at("examples")) {
    ApiExample& example = api.examples.emplace_back();
    read_field(fields, "line", example.line);
    read_field(fields, "was_probed", example.was_probed);
    read_field(fields, "is_elementwise", example.is_elementwise);
    read_field(fields, "fixed_extents", example.fixed_extents);
    read_field(fields, "fixed_flags", example.fixed_flags);
  }
  read_field(json, "dtypes", api.dtypes);
  read_field(json, "documented", api.documented);
  read_field(json, "index_dtypes", api.index_dtypes);
  read_field(json, "is_method", api.is_method);
  read_field(json, "is_operator", api.is_operator);
  read_field(json, "is_reflected", api.is_reflected);
  read_field(json, "in_place", api.in_place);
  read_field(json, "broadcasts", api.broadcasts);
  return api;
}

std::vector<ApiDescription> describe_apis(const std::vector<std::string>& patterns,
                                          const std::vector<std::string>& plugins) {
  std::vector<std::string> arguments = {std::to_string(plugins.size())};
  arguments.insert(arguments.end(), plugins.begin(), plugins.end());
  arguments.insert(arguments.end(), patterns.begin(), patterns.end());
  auto [answers, theirs] = make_pipe();
  // What a framework or a plugin prints must not come between the lines.
  const pid_t python =
      start_process(python_command("_commands.describe", arguments),
                    {.descriptors = {{theirs.get(), 3}, {2, 1}}, .orphan_signal = SIGKILL});
  if (python < 0) throw_errno("cannot start Python");
  theirs = Fd();

  // To the answer's end, not the pipe's: a plugin's own child may hold that open.
  std::string text;
  std::array<char, 1 << 16> buffer{};
  while (!text.ends_with('\n')) {
    const ssize_t count = read_some(answers.get(), buffer.data(), buffer.size());
    if (count <= 0) break;
    text.append(buffer.data(), count);
  }
  waitpid(python, nullptr, 0);
  if (!text.ends_with('\n')) throw UserError("Python ended before it had described the APIs");

  const Json answer = parse_json(text);
  if (answer.contains("problem")) throw UserError(answer["problem"].get<std::string>());
  std::vector<ApiDescription> apis;
  for (const Json& api : answer.at("apis")) apis.push_back(description_from(api));
  return apis;
}

}  // namespace opdiff
