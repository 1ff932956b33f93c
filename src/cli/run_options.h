#pragma once

#include "cli/command_line.h"
#include "run/run.h"

namespace opdiff {

class Terminal;

// The options of `opdiff run`, for every command that runs cases.
struct RunRequest {
  CaseSources sources;
  RunOptions options;
  std::string out;
  std::string known;  // the file of accepted findings, if any
  std::set<Verdict> fail_on;
  bool seed_given = false;
  bool profile = false;
  std::function<void(const Store&)> after_summary;
  // For a command that makes its cases as it goes. `sources.files` are then its own words.
  std::function<Spent(const RunOptions&, Store&, RunObserver&, Terminal&)> own_run;
  bool with_matrix = false;  // after the groups
};

// For a command that stands for one check, and so has no --check.
struct OwnCheck {
  std::string name;
  // Sees the parsed request before it must have cases.
  std::function<void(RunRequest&)> complete;
  // Of the words that it finds in `sources.files`.
  std::string placeholder = "FILE";
  std::string help = "Case files or globs; - is standard input";
};

// Declares them after any that the command has declared itself, parses, and checks the whole.
// `prepare` may change their defaults first.
RunRequest parse_run_request(CommandLine& line, const OwnCheck& own = {},
                             const std::function<void(RunRequest&)>& prepare = {});

// The same and the place of the recordings, which `flag` names. `own.complete` finds it set.
RunRequest parse_with_place(CommandLine& line, const std::string& flag, const OwnCheck& own);
void declare_fail_on(CommandLine& line, std::set<Verdict>& verdicts);

class Summary;
// Without findings, it throws UserError if no case was judged, or the run has gaps or slips.
int exit_status(const Store& store, const Summary& summary);

// Runs, shows progress and the summary, and returns the exit status.
int run_and_report(const RunRequest& request);

}  // namespace opdiff
