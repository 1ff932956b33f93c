#include "run/hunted.h"

#include "base/json.h"

namespace opdiff {

void mark_partial(Outcome& outcome) { add_detail(outcome.details, "partial", "true"); }

bool is_partial(const Outcome& outcome) {
  return text_detail(outcome.details, "partial") == "true";
}

bool holds_hunt(const Store& store) { return store.meta("hunt").has_value(); }

HuntPlaces hunt_places(const Store& store) {
  HuntPlaces places;
  for (const Json& entry : parse_json(store.meta("hunt").value_or("[]"))) {
    places[entry.at(0)] = {entry.at(1), entry.at(2)};
  }
  return places;
}

std::string hunt_gap(const Store& store) { return store.meta("hunt_gap").value_or(""); }

void record_hunt(Store& store, const HuntPlaces& places, const std::string& gap) {
  Json entries = Json::array();
  for (const auto& [api, place] : places) entries.push_back({api, place.line, place.account});
  store.set_meta("hunt", to_text(entries));
  gap.empty() ? store.erase_meta("hunt_gap") : store.set_meta("hunt_gap", gap);
}

}  // namespace opdiff
