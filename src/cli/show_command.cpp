#include "cli/commands.h"
#include "cli/shared_options.h"
#include "report/show.h"

namespace opdiff {
namespace {

int show_command(CommandLine& line) {
  Reading reading(line);
  std::string subject;
  line.positional("WHAT", "The start of a case's id, or an API's name or glob", subject, false);
  bool matrix = false;
  line.flag("--matrix", "What works, is wrong or is missing, by operator, dtype and check", matrix);
  line.parse();
  const Store store = Store::open(reading.folder);
  Terminal terminal(stdout);
  if (matrix) {
    show_matrix(store, subject.empty() ? "*" : subject, reading.known_file, terminal);
  } else if (subject.empty()) {
    show_run(store, reading.known_file, terminal);
  } else if (subject.find_first_not_of("0123456789abcdefABCDEF-") == std::string::npos) {
    show_case(store, subject, reading.known_file, terminal);
  } else {
    show_api(store, subject, reading.known_file, terminal);
  }
  return kExitClean;
}

const Registration kShow({Topic::reading, "show",
                          "Show a run's findings by cause, or one API or case in full",
                          show_command});

}  // namespace
}  // namespace opdiff
