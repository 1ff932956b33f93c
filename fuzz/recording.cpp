// Any bytes either read as a recording or raise a UserError, and what reads survives a round trip.
// No fuzzer guesses a checksum, so each input is also taken as "HEADER\tDATA" and sealed.
#include <fmt/format.h>

#include <cstdlib>

#include "../tests/cpp/recording_bytes.h"
#include "base/error.h"

namespace opdiff {
namespace {

void try_bytes(std::string_view bytes) {
  Recording recording;
  try {
    recording = recording_from(bytes);
  } catch (const UserError&) {
    return;
  }
  const std::string written = bytes_from(recording);
  if (bytes_from(recording_from(written)) == written) return;
  fmt::print(stderr, "broken: a recording survives a round trip\n");
  std::abort();
}

}  // namespace
}  // namespace opdiff

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::string_view bytes(reinterpret_cast<const char*>(data), size);
  opdiff::try_bytes(bytes);
  // A seed is a line.
  if (bytes.ends_with('\n')) bytes.remove_suffix(1);
  const size_t tab = bytes.find('\t');
  if (tab != std::string_view::npos) {
    opdiff::try_bytes(opdiff::sealed(bytes.substr(0, tab), bytes.substr(tab + 1)));
  }
  return 0;
}
