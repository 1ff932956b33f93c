#include "report/details.h"

#include <algorithm>

#include "base/json.h"
#include "exec/kernel_entry.h"
#include "exec/settings.h"
#include "report/ulp_rows.h"
#include "store/provenance.h"

namespace opdiff {
namespace {

// These change no verdict.
constexpr std::array kLocalSettings = {"bcecmd", "bcecmd_conf", "dump_folder", "dump_all",
                                       "fresh_workers"};

// Any other setting's flag is its name, with dashes.
struct Spelling {
  std::string_view setting;
  const char* flag;
  const char* value = nullptr;  // instead of the setting's own
};
constexpr std::array<Spelling, 4> kSpellings = {{{"plugins", "--plugin"},
                                                 {"edge_values", "--values", "edge"},
                                                 {"perf_sides", "--perf-side"},
                                                 {"thresholds", "--thresholds", "FILE"}}};

std::string plain_text(const Json& value) {
  return value.is_string() ? value.get<std::string>() : to_text(value);
}

const Json& member(const Json& object, const std::string& key) {
  static const Json kNull;
  return object.contains(key) ? object[key] : kNull;
}

double number(const Json& value) { return value.is_number() ? value.get<double>() : 0; }

void add_fields(const Json& object, Fields& fields) {
  if (!object.is_object()) return;
  for (const auto& item : object.items()) fields.emplace_back(item.key(), plain_text(item.value()));
}

Json meta_object(const Store& store, std::string_view key) {
  return parse_json(store.meta(key).value_or(""));
}

Json changed_settings(const Store& store) {
  const Json defaults = parse_json(to_json_text(Settings()));
  const Json settings = meta_object(store, "settings");
  Json changed = Json::object();
  for (const auto& item : settings.items()) {
    if (item.value() != member(defaults, item.key())) changed[item.key()] = item.value();
  }
  for (const char* key : kLocalSettings) changed.erase(key);
  return changed;
}

}  // namespace

Fields fields_of(std::string_view object) {
  Fields fields;
  Json members = parse_json(object);
  if (members.contains("ulp")) {
    fields = ulp_fields(members["ulp"]);
    members.erase("ulp");
  }
  add_fields(members, fields);
  return fields;
}

Times times_of(const Row& row) {
  if (row.check != "perf" || row.outcome.verdict != Verdict::pass) return {};
  const Json details = parse_json(row.outcome.details);
  Times times{number(member(details, "elements"))};
  for (const Stage stage : {Stage::forward, Stage::backward}) {
    const auto timing = [&](const char* side) {
      const Json& measured = member(member(details, side), std::string(name_of(stage)));
      return Timing{number(member(measured, "median")), number(member(measured, "spread"))};
    };
    const StageTimes both{stage, timing("subject"), timing("reference")};
    if (both.subject.median > 0) times.stages.push_back(both);
  }
  return times;
}

Fields provenance_of(const Store& store) {
  const Json environment = meta_object(store, "environment");
  Fields fields;
  add_fields(member(environment, "versions"), fields);
  if (const auto version = store.meta("opdiff")) fields.emplace_back("opdiff", *version);
  add_fields(changed_settings(store), fields);
  add_fields(member(environment, "flags"), fields);
  return fields;
}

std::vector<std::string> warnings_of(const Store& store, const std::vector<std::string>& gaps) {
  std::vector<std::string> warnings;
  warnings.reserve(gaps.size() + 1);
  for (const std::string& gap : gaps) warnings.push_back("The run is incomplete: " + gap + '.');
  if (is_from_earlier_release(stored_provenance(store))) {
    warnings.emplace_back(
        "An earlier release of opdiff gave these verdicts, and passed some cases that nothing "
        "independent had checked. Run the cases again to renew them.");
  }
  return warnings;
}

std::vector<std::string> setting_flags(const Store& store) {
  Json settings = changed_settings(store);
  // `run` has no flags for these.
  for (const char* key : {"place", "forward_only_names", "any_dtype_apis"}) settings.erase(key);
  // Two standards are chosen by flags of their own.
  if (member(settings, "standard") == "tolerance") {
    settings.erase("standard");
    if (!settings.contains("rtol")) settings["rtol"] = 0;
  } else if (member(settings, "standard") == "bitwise") {
    settings.erase("standard");
    settings["bitwise"] = true;
  }
  std::vector<std::string> words;
  for (const auto& item : settings.items()) {
    std::string flag = "--" + item.key();
    Json values = item.value();
    std::ranges::replace(flag, '_', '-');
    for (const Spelling& spelling : kSpellings) {
      if (spelling.setting != item.key()) continue;
      flag = spelling.flag;
      if (spelling.value != nullptr) values = spelling.value;
    }
    for (const Json& value : values.is_array() ? values : Json::array({values})) {
      const std::string text = plain_text(value);
      const std::string_view kernel = kernel_in(text);
      words.push_back(kernel.empty() ? flag : "--kernel");
      if (!value.is_boolean()) words.emplace_back(kernel.empty() ? text : kernel);
    }
  }
  return words;
}

}  // namespace opdiff
