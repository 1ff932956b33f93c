#pragma once

#include <string_view>

namespace opdiff {

// Whether a device's complaint says that a kernel ended itself, and did not merely go astray.
bool kernel_stopped_itself(std::string_view complaint);

}  // namespace opdiff
