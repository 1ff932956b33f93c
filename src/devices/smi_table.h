#pragma once

#include "devices/discovery.h"

namespace opdiff {

// The devices in what xpu-smi or ixsmi prints. A device's row starts with `|` and its index,
// `used MiB / total MiB` follows within seven lines, and `Processes:` ends the table.
std::vector<Device> parse_smi_table(std::string_view table);

}  // namespace opdiff
