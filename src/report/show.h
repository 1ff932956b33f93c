// What `opdiff show` prints.
#pragma once

#include "report/terminal.h"
#include "store/store.h"

namespace opdiff {

// By the start of a row's id, with "-2" for its second failure. Throws UserError.
Row find_failure(const Store& store, const std::string& id);

void show_run(const Store& store, const std::string& known_file, Terminal& terminal);
// Every verdict but `pass`, by cause, for the APIs or operators that match the glob.
void show_api(const Store& store, const std::string& glob, const std::string& known_file,
              Terminal& terminal);
// What works, for the APIs or operators that match the glob.
void show_matrix(const Store& store, const std::string& glob, const std::string& known_file,
                 Terminal& terminal);
// The case whose id starts with `prefix`, and its group.
void show_case(const Store& store, const std::string& prefix, const std::string& known_file,
               Terminal& terminal);

// Writes the shell commands that take a row further.
class NextSteps {
 public:
  explicit NextSteps(const Store& store);
  // Each with its purpose: "rerun", "shrink" or "reproduce".
  std::vector<std::pair<std::string, std::string>> operator()(const Row& row) const;

 private:
  std::string folder_;
  std::string flags_;
  std::string place_;  // of recordings
};

}  // namespace opdiff
