// Recordings in memory, for the tests and the fuzz target.
#pragma once

#include <cstring>

#include "base/hash.h"
#include "recording/format.h"

namespace opdiff {

inline std::string bytes_from(const Recording& recording) {
  std::string bytes;
  write_recording(recording, [&](std::string_view piece) { bytes += piece; });
  return bytes;
}

inline Recording recording_from(std::string_view bytes) {
  const ByteSource source = [&](std::span<char> piece) {
    std::memcpy(piece.data(), bytes.data(), piece.size());
    bytes.remove_prefix(piece.size());
  };
  return read_recording(source, bytes.size());
}

// A file with right checksums, made as docs/recordings.md says.
inline std::string sealed(std::string_view header, std::string_view data, uint64_t version = 1) {
  std::string bytes = "OPDIFFRC";
  const auto add = [&](uint64_t number) {
    for (int shift = 0; shift < 64; shift += 8) bytes += static_cast<char>(number >> shift);
  };
  add(version);
  add(header.size());
  add(hash_bytes(header, version));
  bytes.append(header).append(data);
  add(hash_bytes(bytes));
  return bytes;
}

}  // namespace opdiff
