// Runs the traced program in opdiff's place: same streams, same signals, same way of ending.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <map>
#include <string>
#include <vector>

namespace opdiff {

class Program {
 public:
  // `variables` are added to the environment. Throws UserError if the command cannot be run.
  // From here on, signals that would end opdiff are held back, so that it can finish the trace.
  Program(const std::vector<std::string>& command,
          const std::map<std::string, std::string>& variables);

  // Passes signals on until the program ends, and returns its wait status.
  int wait() const;

 private:
  pid_t pid_ = 0;
  sigset_t held_ = {};
};

// The exit status for a wait status. If a signal ended the program, it ends this process too.
int end_like(int wait_status);

}  // namespace opdiff
