#pragma once

#include "checks/checks.h"
#include "devices/room.h"
#include "worker/fork_server.h"

namespace opdiff {

// For each switch of the process that has changed: its name, and the change in words.
using ChangedSwitches = std::vector<std::pair<std::string, std::string>>;

struct WorkerHooks {
  std::function<void()> after_large_case;  // should give memory back to the system
  std::optional<DeviceMemory> device;      // none on the CPU
  // Of the frameworks' state: see _worker/process_state.py.
  std::function<bool()> plainly_changed = [] { return false; };
  std::function<ChangedSwitches()> changes = [] { return ChangedSwitches(); };
  // The subject's kernels that --kernel-fallback has run on the CPU since the last call, in words.
  std::function<std::string()> take_fallbacks = [] { return std::string(); };
  // Does in a spare what its first case would wait for, such as making the device's context.
  std::function<void()> get_ready = [] {};
};

// A worker's life: runs orders until the supervisor goes away or the process cannot be trusted.
void serve_orders(WorkerEnds ends, const Settings& settings, Catalogue& catalogue,
                  const WorkerHooks& hooks);

}  // namespace opdiff
