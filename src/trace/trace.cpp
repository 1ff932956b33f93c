#include "trace/trace.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/output_file.h"
#include "base/text.h"
#include "base/text_source.h"
#include "os/process.h"
#include "os/python.h"
#include "trace/program.h"
#include "trace/spool.h"
#include "trace/tally.h"

namespace opdiff {
namespace {

namespace fs = std::filesystem;

constexpr const char* kNothingTraced =
    "No call was seen. The program must use Paddle or PyTorch eagerly, in Python 3.10 or later,\n"
    "and that Python must heed PYTHONPATH: no -I, -E or -S.\n";

// Every line of a trace has its count, which a case file that someone wrote or added to lacks.
bool is_trace(std::string_view start) {
  std::vector<std::string> lines = split(start, '\n');
  if (start.size() == kRecognisedBytes && lines.size() > 1) lines.pop_back();
  return std::ranges::all_of(
      lines, [](const std::string& line) { return matches_glob("*  # [0-9]* call*", line); });
}

void copy_to_output(const fs::path& from, const fs::path& to, const OutputRules& rules) {
  OutputFile file(to, rules);
  const TextSource pieces = open_bytes(from);
  for (std::string piece; !(piece = pieces()).empty();) file.write(piece);
  file.commit();
}

// Puts the file `lines` in place, and returns what the user should know of the earlier trace.
std::string put_in_place(const fs::path& lines, const std::string& output, const OutputRules& rules,
                         bool has_earlier, bool program_succeeded) {
  if (has_earlier && fs::is_empty(lines)) return output + " still holds the earlier trace.\n";
  std::string remark;
  if (has_earlier && !program_succeeded && fs::exists(output)) {
    copy_to_output(output, output + ".old", rules);
    remark = fmt::format("The program failed, so the earlier trace is kept as {}.old.\n", output);
  }
  // By now it may hold the lines without their counts.
  copy_to_output(lines, output, {rules.kind, any_content});
  return remark;
}

// What the plugins print is kept out of the program's output.
void list_added_operators(const Settings& settings, const fs::path& file) {
  const auto command = python_command("_commands.trace", {file, to_json_text(settings)});
  const pid_t pid = start_process(
      command, {.descriptors = {{STDERR_FILENO, STDOUT_FILENO}}, .orphan_signal = SIGKILL});
  if (pid < 0) throw_errno("cannot run " + command[0]);
  int status = 0;
  if (waitpid(pid, &status, 0) < 0 || status != 0) {
    throw UserError("the plugins and kernels could not be loaded, so the program was not run");
  }
}

}  // namespace

int trace_program(const std::vector<std::string>& command, const std::string& output,
                  const Settings& settings) {
  OutputRules rules{"a trace", is_trace};
  for (const std::string& word : command) {
    rules.inputs.emplace_back(word);
    if (contains(word, "=")) rules.inputs.emplace_back(word.substr(word.find('=') + 1));
  }
  check_output(output, rules);
  // A stream may be the program's too, so it is only added to, at the end.
  const bool stream =
      fs::is_other(output) || same_file(output, "-") || same_file(output, "/dev/stderr");
  const bool has_earlier = !stream && fs::exists(output) && !fs::is_empty(output);
  if (has_earlier) check_output(output + ".old", rules);
  // For the lines as they are first seen, in case opdiff is killed.
  const fs::path live = has_earlier ? fmt::format("{}.{}.partial", output, getpid()) : output;
  const bool publishes = !stream && !live.empty();

  const Spool spool;
  if (!settings.plugins.empty()) {
    list_added_operators(settings, spool.added_operators());
  }
  if (publishes) fs::create_symlink(fs::absolute(live), spool.output_link());
  const Program program(spool.unshadowed(command), spool.variables());
  if (publishes) open_file(live, O_WRONLY | O_CREAT | (has_earlier ? O_EXCL : 0));
  const int status = program.wait();
  fs::remove(spool.output_link());

  const CallTally tally(spool.journals(), spool.scratch_file());
  tally.write(spool.case_file());
  const std::string remark =
      put_in_place(spool.case_file(), output, rules, has_earlier, status == 0);
  if (has_earlier) fs::remove(live);
  std::fputs(printable((tally.empty() ? kNothingTraced : tally.summary(output)) + remark).c_str(),
             stderr);
  return status;
}

}  // namespace opdiff
