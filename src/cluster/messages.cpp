#include "cluster/messages.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/json.h"

namespace opdiff {
namespace {

// What a node needs beside the settings. R is NodeRequest or const NodeRequest.
template <class R, class Visit>
void for_each_field(R& request, Visit visit) {
  auto& options = request.options;
  visit("frameworks", request.frameworks);
  visit("checks", options.checks);
  visit("workers", options.workers);
  visit("cores", options.cores);
  visit("timeout_seconds", options.timeout_seconds);
  visit("search_seconds", options.search_seconds);
  visit("memory_bytes", options.memory_bytes);
  visit("workers_per_device", options.devices.workers_per_device);
  visit("required_bytes", options.devices.required_bytes);
  visit("wait_seconds", options.devices.wait_seconds);
  visit("screen", options.devices.screen);
  visit("wrapper", options.devices.wrapper);
  visit("wrapper_error_status", options.devices.wrapper_error_status);
}

}  // namespace

std::string request_text(const NodeRequest& request) {
  Json object = {{"settings", parse_json(to_json_text(request.options.settings))}};
  for_each_field(request, [&](const char* name, const auto& field) { object[name] = field; });
  return to_text(object);
}

NodeRequest parse_request(std::string_view text) {
  const Json object = parse_json(text);
  NodeRequest request{{settings_from_json(to_text(object.at("settings")))}};
  for_each_field(request, [&](const char* name, auto& field) { object.at(name).get_to(field); });
  return request;
}

std::string hello_text(const Hello& hello) {
  const auto& [settings, plugins, environment] = hello.provenance;
  return to_text({{"opdiff", OPDIFF_VERSION},
                  {"settings", settings},
                  {"plugins", plugins},
                  {"environment", environment},
                  {"workers", hello.workers}});
}

Hello parse_hello(std::string_view text) {
  const Json object = parse_json(text);
  if (const std::string version = object.value("opdiff", "unknown"); version != OPDIFF_VERSION) {
    throw UserError(fmt::format("opdiff is {} in this run and {} there", OPDIFF_VERSION, version));
  }
  return {{object.at("settings"), object.at("plugins"), object.at("environment")},
          object.at("workers")};
}

}  // namespace opdiff
