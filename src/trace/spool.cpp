#include "trace/spool.h"

#include <unistd.h>

#include <cstdlib>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"

namespace opdiff {
namespace {

namespace fs = std::filesystem;

// It leaves PATH as it would have been, so it runs the Python that would have run.
constexpr std::string_view kLauncher = R"(#!/bin/sh
bin=${0%/*}
PATH=:$PATH:
while :; do
  case $PATH in *:"$bin":*) PATH=${PATH%%:"$bin":*}:${PATH#*:"$bin":} ;; *) break ;; esac
done
PATH=${PATH#:}
PATH=${PATH%:}
case $PYTHONPATH: in "${bin%/*}":*) ;; *) PYTHONPATH=${bin%/*}${PYTHONPATH:+:$PYTHONPATH} ;; esac
export PYTHONPATH
exec "${0##*/}" "$@"
)";

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// Empty if it is not there.
fs::path find_on_path(const std::string& program) {
  for (const std::string& folder : split(variable("PATH"), ':')) {
    fs::path file = fs::absolute(fs::path(folder) / program);
    if (access(file.c_str(), X_OK) == 0 && !fs::is_directory(file)) return file;
  }
  return {};
}

}  // namespace

Spool::Spool() {
  // The executable is the package's _bin/opdiff.
  const fs::path tracer =
      fs::canonical("/proc/self/exe").parent_path().parent_path() / "_trace/sitecustomize.py";
  if (!fs::exists(tracer)) throw UserError(tracer.string() + " is missing; reinstall opdiff");
  if (contains(folder_.native(), ":")) {
    throw UserError("TMPDIR has a colon, so it cannot go on PYTHONPATH");
  }
  fs::create_symlink(tracer, folder_ / "sitecustomize.py");
  make_folder(journals());
  make_folder(folder_ / "bin");
  for (const char* program : {"python", "python3", "torchrun"}) {
    if (find_on_path(program).empty()) continue;
    write_file(folder_ / "bin" / program, kLauncher);
    fs::permissions(folder_ / "bin" / program, fs::perms::owner_all);
  }
}

std::vector<std::string> Spool::unshadowed(std::vector<std::string> command) const {
  if (!contains(command[0], "/") && fs::is_regular_file(folder_ / "bin" / command[0])) {
    command[0] = find_on_path(command[0]);
  }
  return command;
}

std::map<std::string, std::string> Spool::variables() const {
  const std::string modules = variable("PYTHONPATH");
  const std::string programs = variable("PATH");
  std::map<std::string, std::string> found = {
      {"PYTHONPATH", folder_.string() + (modules.empty() ? "" : ":" + modules)}};
  if (!programs.empty()) found["PATH"] = (folder_ / "bin").string() + ":" + programs;
  return found;
}

}  // namespace opdiff
