#include <fcntl.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/commands.h"
#include "trace/program.h"
#include "trace/spool.h"
#include "trace/tally.h"

namespace opdiff {
namespace {

namespace fs = std::filesystem;

constexpr const char* kNothingTraced =
    "No call was seen. The program must use Paddle or PyTorch eagerly, in Python 3.10 or later,\n"
    "and that Python must heed PYTHONPATH: no -I, -E or -S.\n";

// The words after "--" as they were typed: the option parser takes a word like [1,2] for a list.
std::vector<std::string> words_after_dashes(const std::vector<std::string>& words) {
  const auto dashes = std::find(words.begin(), words.end(), "--");
  return {dashes == words.end() ? dashes : dashes + 1, words.end()};
}

// Fails now rather than after the program, and leaves an earlier file as it is.
void check_writable(const fs::path& output) {
  if (fs::is_fifo(output)) return;
  const bool existed = fs::exists(fs::symlink_status(output));
  open_file(output, O_WRONLY | O_CREAT);
  if (!existed) fs::remove(output);
}

int trace(const std::vector<std::string>& command, const std::string& output) {
  check_writable(output);
  const Spool spool;
  const Program program(command, spool.variables());
  // A stream such as /dev/stdout may be the program's too, so it is only added to, at the end.
  const bool is_file = !fs::is_other(output) && !output.starts_with("/dev/std");
  const fs::path target = is_file ? fs::weakly_canonical(fs::absolute(output)) : fs::path(output);
  if (is_file) {
    open_file(target, O_WRONLY | O_CREAT | O_TRUNC);
    spool.publish_to(target);
  }
  const int status = program.wait();
  spool.stop_publishing();
  const CallTally tally(spool.journals(), spool.scratch_file());
  tally.write(target);
  std::fputs(printable(tally.summary(output)).c_str(), stderr);
  if (tally.empty()) std::fputs(kNothingTraced, stderr);
  return status;
}

int trace_command(CommandLine& line) {
  std::string output = "trace.txt";
  std::vector<std::string> parsed;
  line.option("-o,--output", "FILE", "The case file to write (default: trace.txt)", into(output));
  line.positionals("COMMAND", "The program and its arguments, after --", parsed, true);
  line.parse();
  const std::vector<std::string> command = words_after_dashes(line.arguments());
  if (command.empty()) {
    throw UserError("put -- before the program, as in: opdiff trace -- python train.py");
  }
  return end_like(trace(command, output));
}

const Registration kTrace({Topic::cases, "trace", "Write a program's operator calls as a case file",
                           trace_command});

}  // namespace
}  // namespace opdiff
