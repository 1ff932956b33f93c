// The case file of `opdiff trace`, and the earlier trace that it may replace.
#pragma once

#include "base/output_file.h"

namespace opdiff {

class TraceFile {
 public:
  // Throws the UserError now that finish() would throw after the program.
  TraceFile(const std::string& path, const std::vector<std::string>& command);

  // The file for the lines as they are first seen, in case opdiff is killed: the output itself
  // if nothing would be lost, else a file beside it. Empty for a stream.
  const std::filesystem::path& live() const { return live_; }
  // Creates that file.
  void start() const;
  // Puts the file `lines` in place, and returns what the user should know of the earlier trace.
  std::string finish(const std::filesystem::path& lines, bool program_succeeded);

 private:
  std::filesystem::path path_;
  OutputRules rules_;
  std::filesystem::path live_;
  bool has_earlier_ = false;
};

}  // namespace opdiff
