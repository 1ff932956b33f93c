// A worker's wait for device memory. The scheduler keeps opdiff's own workers from crowding each
// other; this is for what it cannot know of: other programs, and the frameworks' caches.
#pragma once

#include <functional>
#include <optional>
#include <string>

namespace opdiff {

struct Room {
  double free_bytes;
  double total_bytes;
};

struct DeviceMemory {
  std::function<std::optional<Room>()> measure;  // nothing if it cannot be known
  std::function<void()> release_caches;
  double share = 1;  // of a case's predicted bytes, the part that is on the device
  double required_bytes = 0;
  double wait_seconds = 0;
};

// Returns why the case cannot run, or nothing once it can. `sleep` takes seconds.
std::optional<std::string> wait_for_room(const DeviceMemory& memory, double case_bytes,
                                         const std::function<void(double)>& sleep);

// The room on a pinned worker's device, as its driver's library or tool tells it. A tool takes
// long, so an answer is reused for a moment.
std::optional<Room> room_by_driver(std::string_view kind);

}  // namespace opdiff
