#include "run/provenance.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/json.h"

namespace opdiff {
namespace {

using Differences = std::vector<std::string>;

// With `whole`, a key that only one side has is a difference too.
void compare(const Json& before, const Json& after, bool whole, Differences& differences) {
  Json keys = before;
  keys.update(after);
  for (const auto& item : keys.items()) {
    const std::string& key = item.key();
    const bool on_both = before.contains(key) && after.contains(key);
    if (on_both ? before[key] == after[key] : !whole) continue;
    const auto shown = [&](const Json& side) {
      return side.contains(key) ? to_text(side[key]) : "not set";
    };
    differences.push_back(fmt::format("{} was {}, is now {}", key, shown(before), shown(after)));
  }
}

void refuse_if_any(const Store& store, const Differences& differences) {
  if (differences.empty()) return;
  throw UserError(fmt::format("cannot resume {}: {}. Restore that, or choose another --out",
                              store.folder().string(), fmt::join(differences, "; ")));
}

// A store without a single verdict promises nothing, so a failed start can be corrected.
std::optional<std::string> binding_meta(const Store& store, std::string_view key) {
  return store.has_rows() ? store.meta(key) : std::nullopt;
}

}  // namespace

void record_settings(Store& store, Settings settings) {
  settings.local = {};
  Json fingerprints = Json::array();
  for (const std::filesystem::path plugin : settings.plugins) {
    fingerprints.push_back(
        fmt::format("{}@{:016x}", plugin.filename().string(), hash_bytes(read_file(plugin))));
  }
  const std::string text = to_json_text(settings);
  if (const auto stored = binding_meta(store, "settings")) {
    // Through Settings, so that a key newer than the store takes its default.
    Json before = parse_json(to_json_text(settings_from_json(*stored)));
    Json after = parse_json(text);
    before["plugins"] = parse_json(store.meta("plugins").value_or("[]"));
    after["plugins"] = parse_json(to_text(fingerprints));
    Differences differences;
    compare(before, after, true, differences);
    refuse_if_any(store, differences);
  }
  store.set_meta("settings", text);
  store.set_meta("plugins", to_text(fingerprints));
  store.set_meta("opdiff", OPDIFF_VERSION);
}

void record_environment(Store& store, std::string_view greeting) {
  Json after = parse_json(greeting);
  if (const auto stored = binding_meta(store, "environment")) {
    Json before = parse_json(*stored);
    Differences differences;
    // A run imports only the frameworks that its cases need.
    compare(before["versions"], after["versions"], false, differences);
    compare(before["flags"], after["flags"], true, differences);
    refuse_if_any(store, differences);
    before["versions"].update(after["versions"]);
    after["versions"] = before["versions"];
  }
  store.set_meta("environment", to_text(after));
}

}  // namespace opdiff
