// What a hunt leaves in a store beside its rows, for the next hunt and for other commands.
#pragma once

#include "store/store.h"

namespace opdiff {

// The check did not get all of the edge values that the store's settings name.
void mark_partial(Outcome& outcome);
bool is_partial(const Outcome& outcome);

// How far the hunts have come with an API.
struct HuntPlace {
  uint64_t line = 0;   // the number of its next generated line
  double account = 0;  // its seconds, as the policy counts them
};
using HuntPlaces = std::map<std::string, HuntPlace>;

bool holds_hunt(const Store& store);
HuntPlaces hunt_places(const Store& store);
// A phrase for gaps_of(), or empty.
std::string hunt_gap(const Store& store);
void record_hunt(Store& store, const HuntPlaces& places, const std::string& gap);

}  // namespace opdiff
