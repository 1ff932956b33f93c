#include "run/provenance.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/json.h"

namespace opdiff {
namespace {

// With `whole`, a key that only one side has is a difference too.
void compare(const Json& first, const Json& second, bool whole, std::vector<Difference>& found) {
  Json keys = first;
  keys.update(second);
  for (const auto& item : keys.items()) {
    const std::string& key = item.key();
    const bool on_both = first.contains(key) && second.contains(key);
    if (on_both ? first[key] == second[key] : !whole) continue;
    const auto shown = [&](const Json& side) {
      return side.contains(key) ? to_text(side[key]) : "not set";
    };
    found.push_back({key, shown(first), shown(second)});
  }
}

Json comparable_settings(const Provenance& provenance) {
  // Through Settings, so that a key newer than the store takes its default.
  Json settings = parse_json(to_json_text(settings_from_json(provenance.settings)));
  settings["plugins"] = parse_json(provenance.plugins.empty() ? "[]" : provenance.plugins);
  return settings;
}

}  // namespace

Provenance provenance_for(Settings settings) {
  settings.local = {};
  Json fingerprints = Json::array();
  for (const std::filesystem::path plugin : settings.plugins) {
    fingerprints.push_back(
        fmt::format("{}@{:016x}", plugin.filename().string(), hash_bytes(read_file(plugin))));
  }
  return {to_json_text(settings), to_text(fingerprints)};
}

Provenance promised_by(const Store& store) {
  if (!store.has_rows()) return {};
  return {store.meta("settings").value_or(""), store.meta("plugins").value_or(""),
          store.meta("environment").value_or("")};
}

std::vector<Difference> differences(const Provenance& first, const Provenance& second) {
  std::vector<Difference> found;
  if (!first.settings.empty() && !second.settings.empty()) {
    compare(comparable_settings(first), comparable_settings(second), true, found);
  }
  if (!first.environment.empty() && !second.environment.empty()) {
    Json one = parse_json(first.environment);
    Json other = parse_json(second.environment);
    // A run imports only the frameworks that its cases need.
    compare(one["versions"], other["versions"], false, found);
    compare(one["flags"], other["flags"], true, found);
  }
  return found;
}

std::string contrast(const std::vector<Difference>& found, std::string_view first_place,
                     std::string_view second_place) {
  std::string text;
  for (const auto& [what, first, second] : found) {
    text += fmt::format("{}{} is {} {} and {} {}", text.empty() ? "" : "; ", what, first,
                        first_place, second, second_place);
  }
  return text;
}

void record_provenance(Store& store, const Provenance& provenance) {
  const Provenance promised = promised_by(store);
  std::vector<std::string> changes;
  for (const auto& [what, first, second] : differences(promised, provenance)) {
    changes.push_back(fmt::format("{} was {}, is now {}", what, first, second));
  }
  if (!changes.empty()) {
    throw UserError(fmt::format("cannot resume {}: {}. Restore that, or choose another --out",
                                store.folder().string(), fmt::join(changes, "; ")));
  }
  if (!provenance.settings.empty()) {
    store.set_meta("settings", provenance.settings);
    store.set_meta("plugins", provenance.plugins);
    store.set_meta("opdiff", OPDIFF_VERSION);
  }
  if (provenance.environment.empty()) return;
  Json environment = parse_json(provenance.environment);
  if (!promised.environment.empty()) {
    Json versions = parse_json(promised.environment)["versions"];
    versions.update(environment["versions"]);
    environment["versions"] = versions;
  }
  store.set_meta("environment", to_text(environment));
}

}  // namespace opdiff
