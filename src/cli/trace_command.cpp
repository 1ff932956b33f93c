#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "trace/program.h"
#include "trace/spool.h"
#include "trace/tally.h"
#include "trace/trace_file.h"

namespace opdiff {
namespace {

constexpr const char* kNothingTraced =
    "No call was seen. The program must use Paddle or PyTorch eagerly, in Python 3.10 or later,\n"
    "and that Python must heed PYTHONPATH: no -I, -E or -S.\n";

// The words after "--" as they were typed: the option parser takes a word like [1,2] for a list.
std::vector<std::string> words_after_dashes(const std::vector<std::string>& words) {
  const auto dashes = std::find(words.begin(), words.end(), "--");
  return {dashes == words.end() ? dashes : dashes + 1, words.end()};
}

int trace(const std::vector<std::string>& command, const std::string& output) {
  TraceFile file(output, command);
  const Spool spool;
  spool.publish_to(file.live());
  const Program program(command, spool.variables());
  file.start();
  const int status = program.wait();
  spool.stop_publishing();
  const CallTally tally(spool.journals(), spool.scratch_file());
  tally.write(spool.case_file());
  const std::string remark = file.finish(spool.case_file(), status == 0);
  if (!tally.empty()) std::fputs(printable(tally.summary(output)).c_str(), stderr);
  if (tally.empty()) std::fputs(kNothingTraced, stderr);
  std::fputs(printable(remark).c_str(), stderr);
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
