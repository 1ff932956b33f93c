#pragma once

#include "run/placement.h"
#include "run/supervisor.h"

namespace opdiff {

int cores_for(const RunOptions& options);

// "paddle" for "paddle.abs".
std::string framework_of(std::string_view api);

// The templates that a run needs, and how many workers each gets.
std::vector<Station> plan_stations(const RunOptions& options,
                                   const std::set<std::string>& frameworks, size_t tasks,
                                   const Placement& placement);

}  // namespace opdiff
