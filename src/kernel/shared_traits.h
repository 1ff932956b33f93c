#pragma once

#include "kernel/dimensions.h"

namespace opdiff {

// What the extents that fail have in common, and nearly all that pass lack, such as "the last
// extent is no multiple of 64". `names` has one for each dimension. Empty if nothing tells them
// apart.
std::string shared_by_failures(const std::vector<std::string>& names,
                               const std::vector<Extents>& failing, std::vector<Extents> passing);

}  // namespace opdiff
