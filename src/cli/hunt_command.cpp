#include "base/error.h"
#include "cli/commands.h"
#include "cli/run_options.h"
#include "hunt/approaches.h"
#include "hunt/hunt.h"

namespace opdiff {
namespace {

int hunt_command(CommandLine& line) {
  double minutes = 10;
  line.option("--minutes", "M", "How long to hunt, after the frameworks' import (default: 10)",
              number_into(minutes, true));
  std::vector<ApiDescription> apis;
  OwnCheck own{.placeholder = "API", .help = "Names, or globs such as 'paddle.*'"};
  const auto prepare = [&](RunRequest& request) {
    request.options.checks = hunting_checks();
    request.options.settings.edge_values = true;
    request.options.timeout_seconds = 0;
    line.reword("--check", "(default: accuracy)", "(default: all but smoke, perf and e2e)");
    line.reword("--values", "typical (the default), or edge", "typical, or edge (the default)");
    line.reword("--timeout", "(default: 600)", "(default: 1% of the hunt's time, from 5 to 60)");
    line.hide("--case");
  };
  own.complete = [&](RunRequest& request) {
    if (!request.sources.lines.empty()) {
      throw UserError("--case: a hunt writes its own cases; opdiff run takes yours");
    }
    if (request.sources.files.empty()) {
      throw UserError("no API given: name one, or a glob such as 'paddle.*'");
    }
    // So that a bad file is refused before the import.
    const Known known = Known::read(request.known);
    apis = describe_apis(request.sources.files, request.options.settings.plugins);
    request.with_matrix = true;
    request.own_run = [&, known](const RunOptions& options, Store& store, RunObserver& observer,
                                 Terminal& terminal) {
      return hunt({apis, 60 * minutes, options, known}, store, observer, terminal);
    };
  };
  return run_and_report(parse_run_request(line, own, prepare));
}

const Registration kHunt({Topic::running, "hunt",
                          "Generate cases and run every check on them, for a given time",
                          hunt_command});

}  // namespace
}  // namespace opdiff
