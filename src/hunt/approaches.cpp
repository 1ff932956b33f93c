#include "hunt/approaches.h"

#include <algorithm>

#include "checks/checks.h"

namespace opdiff {
namespace {

struct CheckShares {
  double typical;
  double edge;
};
// In about hundredths of the time, if all checks are chosen.
constexpr CheckShares kScoutShares = {40, 22};
constexpr CheckShares kOtherShares = {2.5, 2};
constexpr double kCompilingShare = 4;

}  // namespace

std::vector<std::string> hunting_checks() {
  std::vector<std::string> names;
  for (const Check& check : all_checks()) {
    // Each of the others holds `smoke`.
    if (check.has_own_command || check.judges_rows || check.needs_device_alone ||
        check.run == check_smoke) {
      continue;
    }
    names.emplace_back(check.name);
  }
  return names;
}

std::vector<Approach> approaches_for(std::vector<std::string> checks, const Settings& settings) {
  if (settings.device == "cpu" && checks.size() > 1) std::erase(checks, "device");
  std::ranges::stable_sort(checks, {}, [](const std::string& name) {
    return std::pair(name != "accuracy", find_check(name)->fixed_seconds > 0);
  });
  std::vector<Approach> approaches;
  for (const std::string& name : checks) {
    const Check& check = *find_check(name);
    const bool edge = settings.edge_values && check.takes_edge_values;
    const CheckShares shares = approaches.empty() ? kScoutShares : kOtherShares;
    if (check.fixed_seconds > 0) {
      approaches.push_back({name, kCompilingShare, false, edge, check.fixed_seconds});
      continue;
    }
    approaches.push_back({name, shares.typical, edge});
    if (edge) approaches.push_back({name, shares.edge, false, true});
  }
  return approaches;
}

}  // namespace opdiff
