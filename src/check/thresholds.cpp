#include "check/thresholds.h"

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <cmath>

#include "base/error.h"
#include "base/file.h"

namespace opdiff {

void read_thresholds(const std::filesystem::path& path, Settings& settings,
                     const std::string& section) {
  const auto fail = [&](const YAML::Mark& mark, std::string_view why) {
    throw UserError(fmt::format("{}:{}: {}", path.string(), std::max(mark.line, 0) + 1, why));
  };
  try {
    const YAML::Node root = YAML::Load(read_file(path));
    const YAML::Node table = root.IsMap() && root[section] ? root[section] : root;
    if (!table.IsMap() && !table.IsNull())
      fail(table.Mark(), "expected `name: [atol, rtol]` lines");
    for (const auto& entry : table) {
      const auto name = entry.first.as<std::string>();
      std::array<double, 2> pair = {-1, -1};
      if (entry.second.IsSequence() && entry.second.size() == pair.size()) {
        pair = {entry.second[0].as<double>(-1), entry.second[1].as<double>(-1)};
      }
      if (!(pair[0] >= 0 && pair[1] >= 0 && std::isfinite(pair[0] + pair[1]))) {
        fail(entry.first.Mark(), name + " needs [atol, rtol], two finite numbers of at least 0");
      }
      settings.thresholds[name] = pair;
    }
  } catch (const YAML::Exception& error) {
    fail(error.mark, error.msg);
  }
}

}  // namespace opdiff
