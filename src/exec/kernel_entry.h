// A --kernel is a plugin without a file. In Settings::plugins it is "kernel=SOURCE:NAME", and then
// "=SOURCE:NAME" if it has a reference. A source is a file's whole path, or a module's name.
#pragma once

#include <string_view>

namespace opdiff {

inline constexpr std::string_view kKernelEntry = "kernel=";

// The flag's value. Empty for a plugin's file.
constexpr std::string_view kernel_in(std::string_view plugin) {
  return plugin.starts_with(kKernelEntry) ? plugin.substr(kKernelEntry.size()) : "";
}

}  // namespace opdiff
