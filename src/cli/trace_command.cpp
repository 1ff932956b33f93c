#include <algorithm>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/own_code.h"
#include "trace/program.h"
#include "trace/trace.h"

namespace opdiff {
namespace {

int trace_command(CommandLine& line) {
  std::string output = "trace.txt";
  Settings settings;
  std::vector<std::string> parsed;
  line.option("-o,--output", "FILE", "The case file to write (default: trace.txt)", into(output));
  declare_own_code(line, settings);
  line.positionals("COMMAND", "The program and its arguments, after --", parsed, true);
  line.parse();
  // The words as they were typed: the option parser takes a word like [1,2] for a list.
  const std::vector<std::string>& words = line.arguments();
  const auto dashes = std::ranges::find(words, "--");
  if (words.end() - dashes < 2) {
    throw UserError("put -- before the program, as in: opdiff trace -- python train.py");
  }
  return end_like(trace_program({dashes + 1, words.end()}, output, settings));
}

const Registration kTrace({Topic::cases, "trace", "Write a program's operator calls as a case file",
                           trace_command});

}  // namespace
}  // namespace opdiff
