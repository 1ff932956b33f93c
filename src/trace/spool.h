// The temporary folder through which a traced program finds the tracer, and reports back.
//
//   sitecustomize.py   a link to the tracer; the folder is put first on PYTHONPATH
//   bin/python...      put first on PATH, for shell scripts that replace PYTHONPATH
//   added.json         the operators that plugins and kernels add, if there are any
//   calls/             the journals
//   output             a link to the case file, for lines as they are first seen
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "base/temporary_folder.h"

namespace opdiff {

class Spool {
 public:
  Spool();

  // With the whole path of a program that bin/ has too. Python looks for its own name on the PATH
  // to find its virtual environment.
  std::vector<std::string> unshadowed(std::vector<std::string> command) const;
  // What the program needs in its environment.
  std::map<std::string, std::string> variables() const;
  std::filesystem::path output_link() const { return folder_ / "output"; }

  std::filesystem::path added_operators() const { return folder_ / "added.json"; }
  std::filesystem::path journals() const { return folder_ / "calls"; }
  std::filesystem::path case_file() const { return folder_ / "cases.txt"; }
  std::filesystem::path scratch_file() const { return folder_ / "tally.db"; }

 private:
  TemporaryFolder temporary_{"trace"};
  const std::filesystem::path& folder_ = temporary_.path();
};

}  // namespace opdiff
