// A store says how its verdicts came about, and takes more only if they come about the same way.
#pragma once

#include "check/settings.h"
#include "store/store.h"

namespace opdiff {

// Each records its part in a new store, and otherwise throws a UserError that names what differs.
// Plugins are compared by content, so moving one is no change and editing one is.
void record_settings(Store& store, Settings settings);
// `greeting` is a template's: {"versions": {...}, "flags": {...}, ...}.
void record_environment(Store& store, std::string_view greeting);

}  // namespace opdiff
