// What this machine, or the container within it, has to offer.
#pragma once

#include <filesystem>
#include <optional>

namespace opdiff {

// `root` lets tests supply their own /proc and /sys.
int usable_cores(const std::filesystem::path& root = "/");
double available_memory(const std::filesystem::path& root = "/");

// The memory that a process holds, without its mapped files. Nothing once it is gone.
std::optional<double> resident_bytes(int pid);

}  // namespace opdiff
