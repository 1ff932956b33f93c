#pragma once

#include <string>
#include <vector>

#include "compare/standard.h"

namespace opdiff {

// Everything the user chooses that can change a verdict. Workers receive it, the store records
// it, and a run is resumed only with the same.
struct Settings {
  uint64_t seed = 0;
  std::string device = "cpu";
  Standard standard;
  std::vector<std::string> plugins;
};

std::string to_json_text(const Settings& settings);
// Keys that the text lacks keep their defaults, so older stores stay readable.
Settings settings_from_json(std::string_view text);

}  // namespace opdiff
