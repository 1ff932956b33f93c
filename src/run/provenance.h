// A store says how its verdicts came about, and takes more only if they come about the same way.
#pragma once

#include "check/settings.h"
#include "store/store.h"

namespace opdiff {

// Each part is JSON, as in the store's `meta`, or empty if it is not known.
struct Provenance {
  std::string settings;
  std::string plugins;      // by content, so moving one is no change and editing one is
  std::string environment;  // a template's greeting: {"versions": {...}, "flags": {...}}
};

Provenance provenance_for(Settings settings);
// Empty for a store without a verdict: it promises nothing, so a failed start can be corrected.
Provenance promised_by(const Store& store);

struct Difference {
  std::string what;
  std::string first;
  std::string second;
};
// In the parts that both know.
std::vector<Difference> differences(const Provenance& first, const Provenance& second);
// "seed is 0 in a and 1 in b", for the places "in a" and "in b".
std::string contrast(const std::vector<Difference>& found, std::string_view first_place,
                     std::string_view second_place);

// Records the parts that are known. Throws a UserError that names what differs from the promise.
void record_provenance(Store& store, const Provenance& provenance);

}  // namespace opdiff
