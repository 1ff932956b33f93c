#include "devices/room.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/clock.h"
#include "base/text.h"
#include "devices/discovery.h"

namespace opdiff {
namespace {

constexpr double kFirstPause = 0.05;
constexpr double kLongestPause = 2;
constexpr double kAnswerSeconds = 0.5;

}  // namespace

std::optional<std::string> wait_for_room(const DeviceMemory& memory, double case_bytes,
                                         const std::function<void(double)>& sleep) {
  const double needed = std::max(case_bytes * memory.share, memory.required_bytes);
  std::optional<Room> room = memory.measure();
  if (!room || needed <= room->free_bytes) return std::nullopt;
  if (needed > room->total_bytes) {
    return fmt::format("too large for this device: needs about {}, and it has {}",
                       human_bytes(needed), human_bytes(room->total_bytes));
  }
  memory.release_caches();
  for (double waited = 0;;) {
    room = memory.measure();
    if (!room || needed <= room->free_bytes) return std::nullopt;
    if (waited >= memory.wait_seconds) break;
    const double pause = std::clamp(waited, kFirstPause, kLongestPause);
    sleep(std::min(pause, memory.wait_seconds - waited));
    waited += pause;
  }
  return fmt::format("no room on the device: needs about {}, and {} is free after {:g} seconds",
                     human_bytes(needed), human_bytes(room->free_bytes), memory.wait_seconds);
}

std::optional<Room> room_by_driver(std::string_view kind) {
  static std::optional<Room> room;
  static double expires = 0;
  if (now() < expires) return room;
  const std::vector<Device> devices = find_accelerators(kind).devices;
  room.reset();
  if (!devices.empty() && devices[0].total_bytes > 0) {
    room = Room{devices[0].free_bytes, devices[0].total_bytes};
  }
  expires = now() + kAnswerSeconds;
  return room;
}

}  // namespace opdiff
