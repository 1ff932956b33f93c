#include "exec/settings.h"

#include "base/json.h"
#include "base/names.h"

namespace opdiff {

static void to_json(Json& json, Standard::Rule rule) { json = name_of(rule); }
static void from_json(const Json& json, Standard::Rule& rule) {
  rule = from_name<Standard::Rule>(json.get<std::string>()).value_or(Standard::adaptive);
}

namespace {

// The one list of the fields and their stored names. S is Settings or const Settings.
template <class S, class Visit>
void for_each_field(S& settings, Visit visit) {
  visit("seed", settings.seed);
  visit("device", settings.device);
  visit("standard", settings.standard.rule);
  visit("atol", settings.standard.atol);
  visit("rtol", settings.standard.rtol);
  visit("plugins", settings.plugins);
  visit("edge_values", settings.edge_values);
  visit("fills", settings.fills);
  visit("forward_only", settings.forward_only);
  visit("forward_only_names", settings.forward_only_names);
  visit("any_dtype_apis", settings.any_dtype_apis);
  visit("reference_device", settings.reference_device);
  visit("kernel_fallback", settings.kernel_fallback);
  visit("tf32", settings.tf32);
  visit("amp", settings.amp);
  visit("compiler", settings.compiler);
  visit("thresholds", settings.thresholds);
  visit("exact_first", settings.exact_first);
  visit("record_errors", settings.record_errors);
  visit("measure_only", settings.measure_only);
  visit("perf_sides", settings.perf_sides);
  visit("perf_seconds", settings.perf_seconds);
  visit("place", settings.place);
  visit("bcecmd", settings.local.bcecmd);
  visit("bcecmd_conf", settings.local.bcecmd_conf);
  visit("e2e", settings.e2e);
  visit("fresh_workers", settings.local.fresh_workers);
  visit("dump_folder", settings.local.dump_folder);
  visit("dump_all", settings.local.dump_all);
  visit("reference", settings.reference);
  visit("max_ulp", settings.max_ulp);
  visit("all_pairs", settings.all_pairs);
}

}  // namespace

std::string to_json_text(const Settings& settings) {
  Json object;
  for_each_field(settings, [&](const char* name, const auto& field) { object[name] = field; });
  return to_text(object);
}

Settings settings_from_json(std::string_view text) {
  const Json object = parse_json(text);
  Settings settings;
  for_each_field(settings, [&](const char* name, auto& field) {
    if (object.contains(name)) object[name].get_to(field);
  });
  return settings;
}

std::string without_digests(std::string_view environment) {
  Json object = parse_json(environment);
  object["code"] = Json::object();
  return to_text(object);
}

}  // namespace opdiff
