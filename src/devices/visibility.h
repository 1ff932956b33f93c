// CUDA_VISIBLE_DEVICES and its like: how a driver is told which devices a process may see.
#pragma once

#include "devices/discovery.h"

namespace opdiff {

// Empty for a kind that has none that is known.
std::string visibility_variable(std::string_view kind);

// Those of a machine's devices that the variable's value names, in its order, with ids from 0.
// As in CUDA, an entry is an index or the start of a UUID, and a bad one ends the list.
std::vector<Device> visible_among(std::vector<Device> devices, const char* value);

}  // namespace opdiff
