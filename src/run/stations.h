#pragma once

#include "run/run.h"
#include "run/supervisor.h"

namespace opdiff {

// "paddle" for "paddle.abs".
std::string framework_of(std::string_view api);

// The templates that a run needs, and how many workers each gets.
std::vector<Station> plan_stations(const RunOptions& options,
                                   const std::set<std::string>& frameworks, size_t tasks);

}  // namespace opdiff
