// Adds up the journals of a traced program's processes, and writes the case file.
//
// Each process maps a journal file and counts in it, so a count survives any death without being
// flushed. A journal is a series of entries, ended by a length of 0:
//
//   int64 count | int64 length | "obstacle \t line" | padding to 8 bytes
//
// The obstacle is empty for a case, and otherwise says why the call is not one; the line may then
// be a bare name. One text may occur in many journals, and a count may
// be negative, to withdraw a call. The sums are kept in SQLite, so memory stays bounded.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "store/database.h"

namespace opdiff {

class CallTally {
 public:
  // Reads the journals in `journals`, in the order of their names.
  CallTally(const std::filesystem::path& journals, const std::filesystem::path& scratch_file);

  // The cases in the order of their first call, then the other calls as comments.
  void write(const std::filesystem::path& output) const;
  std::string summary(const std::string& output) const;
  bool empty() const;

 private:
  Database database_;
};

}  // namespace opdiff
