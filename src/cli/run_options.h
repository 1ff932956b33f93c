#pragma once

#include "cli/command_line.h"
#include "run/run.h"

namespace opdiff {

// The options of `opdiff run`, for every command that runs cases.
struct RunRequest {
  CaseSources sources;
  RunOptions options;
  std::string out;
  std::string known;  // the file of accepted findings, if any
  std::set<Verdict> fail_on;
};

// Declares them after any that the command has declared itself, parses, and checks the whole.
RunRequest parse_run_request(CommandLine& line);

// Runs, shows progress and the summary, and returns the exit status.
int run_and_report(const RunRequest& request);

}  // namespace opdiff
