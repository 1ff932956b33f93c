#include "devices/visibility.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace opdiff {
namespace {

constexpr std::array<std::array<std::string_view, 2>, 5> kVariables = {{
    {"gpu", "CUDA_VISIBLE_DEVICES"},
    {"iluvatar_gpu", "CUDA_VISIBLE_DEVICES"},
    {"xpu", "XPU_VISIBLE_DEVICES"},
    {"npu", "ASCEND_RT_VISIBLE_DEVICES"},
    {"mlu", "MLU_VISIBLE_DEVICES"},
}};

}  // namespace

std::string visibility_variable(std::string_view kind) {
  for (const auto& [known, variable] : kVariables) {
    if (known == kind) return std::string(variable);
  }
  return "";
}

std::vector<Device> visible_among(std::vector<Device> devices, const char* value) {
  if (value == nullptr) return devices;
  std::vector<Device> visible;
  for (const std::string& item : split(value, ',')) {
    const std::string entry(trim(item));
    const auto found = std::find_if(devices.begin(), devices.end(), [&](const Device& device) {
      return entry == std::to_string(device.id) ||
             (entry.starts_with("GPU-") && device.pin.starts_with(entry));
    });
    if (found != devices.end()) {
      visible.push_back(std::move(*found));
      devices.erase(found);
    } else if (entry.starts_with("MIG-") && !devices.empty()) {
      // A part of a device, which NVML does not list beside the whole ones.
      visible.push_back({0, entry});
    } else {
      break;
    }
    visible.back().id = static_cast<int>(visible.size()) - 1;
  }
  return visible;
}

}  // namespace opdiff
