#include "store/provenance.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/hash.h"
#include "base/json.h"
#include "base/text.h"
#include "exec/kernel_entry.h"

namespace opdiff {
namespace {

constexpr size_t kMostNamed = 6;

// With `whole`, a key that only one side has is a difference too.
std::vector<Difference> differing_keys(const Json& first, const Json& second, bool whole) {
  std::vector<Difference> found;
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
  return found;
}

// Each is "name@digest".
std::vector<std::string> plugins_of(const Provenance& provenance) {
  return parse_json(provenance.plugins.empty() ? "[]" : provenance.plugins);
}

std::string plugin_name(const std::string& plugin) { return plugin.substr(0, plugin.rfind('@')); }

std::string without_folders(const std::string& plugin) {
  if (kernel_in(plugin).empty()) return std::filesystem::path(plugin).filename();
  std::vector<std::string> parts = split(kernel_in(plugin), '=');
  for (std::string& part : parts) part = std::filesystem::path(part).filename();
  return fmt::format("{}", fmt::join(parts, "="));
}

Json comparable_settings(const Provenance& provenance) {
  // Through Settings, so that a key newer than the store takes its default.
  Json settings = parse_json(to_json_text(settings_from_json(provenance.settings)));
  Json& names = settings["plugins"] = Json::array();
  for (const std::string& plugin : plugins_of(provenance)) names.push_back(plugin_name(plugin));
  return settings;
}

void compare_plugins(const Provenance& first, const Provenance& second,
                     std::vector<Difference>& found) {
  const std::vector<std::string> one = plugins_of(first);
  const std::vector<std::string> other = plugins_of(second);
  for (size_t i = 0; i < std::min(one.size(), other.size()); ++i) {
    if (one[i] == other[i] || plugin_name(one[i]) != plugin_name(other[i])) continue;
    found.push_back({.what = plugin_name(one[i]), .in_code = true});
  }
}

void compare_environments(const Json& first, const Json& second, std::vector<Difference>& found) {
  const auto part = [&](const char* key, bool whole) {
    return differing_keys(first.value(key, Json::object()), second.value(key, Json::object()),
                          whole);
  };
  for (const Difference& flag : part("flags", true)) found.push_back(flag);
  // A run imports only the frameworks that its cases need.
  for (Difference& version : part("versions", false)) {
    version.in_code = true;
    found.push_back(version);
  }
  if (first.contains("code") != second.contains("code")) {
    const auto release = [](const Json& side) {
      return side.contains("code") ? "this release" : "an earlier release";
    };
    found.push_back({"opdiff", release(first), release(second), true});
  }
  for (const Difference& digest : part("code", false)) {
    if (std::ranges::count(found, digest.what, &Difference::what) > 0) continue;
    found.push_back({.what = digest.what, .in_code = true});
  }
}

template <class Phrase>
std::string first_few(const std::vector<Difference>& found, Phrase phrase) {
  std::vector<std::string> phrases;
  for (size_t i = 0; i < std::min(found.size(), kMostNamed); ++i) {
    phrases.push_back(phrase(found[i]));
  }
  if (found.size() > kMostNamed) {
    phrases.push_back("and " + counted(int64_t(found.size() - kMostNamed), "more difference"));
  }
  return fmt::format("{}", fmt::join(phrases, "; "));
}

}  // namespace

Provenance provenance_for(Settings settings) {
  settings.local = {};
  Json fingerprints = Json::array();
  for (const std::string& plugin : settings.plugins) {
    // The digests of the loaded code cover a kernel's files.
    const uint64_t digest = kernel_in(plugin).empty() ? hash_bytes(read_file(plugin)) : 0;
    fingerprints.push_back(fmt::format("{}@{:016x}", without_folders(plugin), digest));
  }
  return {to_json_text(settings), to_text(fingerprints)};
}

Provenance stored_provenance(const Store& store) {
  if (!store.has_rows()) return {};
  return {store.meta("settings").value_or(""), store.meta("plugins").value_or(""),
          store.meta("environment").value_or("")};
}

std::string with_code(std::string_view environment, const std::string& part, uint64_t digest) {
  Json object = parse_json(environment);
  object["code"][part] = id_text(digest);
  return to_text(object);
}

bool is_from_earlier_release(const Provenance& provenance) {
  return !provenance.environment.empty() && !parse_json(provenance.environment).contains("code");
}

std::vector<Difference> differences(const Provenance& first, const Provenance& second) {
  std::vector<Difference> found;
  if (!first.settings.empty() && !second.settings.empty()) {
    found = differing_keys(comparable_settings(first), comparable_settings(second), true);
    compare_plugins(first, second, found);
  }
  if (!first.environment.empty() && !second.environment.empty()) {
    compare_environments(parse_json(first.environment), parse_json(second.environment), found);
  }
  return found;
}

std::string contrast(const std::vector<Difference>& found, std::string_view first_place,
                     std::string_view second_place) {
  return first_few(found, [&](const Difference& one) {
    if (one.first.empty()) {
      return fmt::format("{} is not the same {} as {}", one.what, first_place, second_place);
    }
    return fmt::format("{} is {} {} and {} {}", one.what, one.first, first_place, one.second,
                       second_place);
  });
}

std::string changes_text(const std::vector<Difference>& found) {
  return first_few(found, [](const Difference& one) {
    if (one.first.empty()) return one.what + " has changed";
    return fmt::format("{} was {}, is now {}", one.what, one.first, one.second);
  });
}

Provenance joined(const Provenance& older, Provenance newer) {
  if (newer.settings.empty()) newer = {older.settings, older.plugins, newer.environment};
  if (newer.environment.empty()) newer.environment = older.environment;
  if (older.environment.empty()) return newer;
  const Json old = parse_json(older.environment);
  Json environment = parse_json(newer.environment);
  for (const char* key : {"versions", "code"}) {
    if (!old.contains(key)) continue;
    for (const auto& item : old[key].items()) environment[key][item.key()] = item.value();
  }
  newer.environment = to_text(environment);
  return newer;
}

void record_provenance(Store& store, const Provenance& provenance) {
  const Provenance whole = joined(stored_provenance(store), provenance);
  if (!whole.settings.empty()) {
    store.set_meta("settings", whole.settings);
    store.set_meta("plugins", whole.plugins);
  }
  if (whole.environment.empty()) {
    store.erase_meta("environment");
  } else {
    store.set_meta("environment", whole.environment);
  }
  if (!is_from_earlier_release(whole)) store.set_meta("opdiff", OPDIFF_VERSION);
}

}  // namespace opdiff
