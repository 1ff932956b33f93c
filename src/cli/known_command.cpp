#include <fmt/format.h>

#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/shared_options.h"
#include "report/export.h"
#include "report/summary.h"
#include "run/hunted.h"

namespace opdiff {
namespace {

int known_command(CommandLine& line) {
  Reading reading(line);
  std::string reason = "not reviewed yet";
  bool only_new = false;
  line.option("--reason", "TEXT", "For the findings that have none yet", into(reason));
  line.flag("--new", "Only findings that are not accepted yet, to append to a file", only_new);
  line.parse();
  if (trim(reason).empty()) throw UserError("--reason is empty");
  const Store store = Store::open(reading.folder);
  const Summary summary(store, {.known_file = reading.known_file, .list_all = true});
  for (const std::string& warning : summary.warnings()) {
    fmt::print(stderr, "{}\n", printable(warning));
  }
  std::vector<Group> groups = summary.groups();
  if (only_new) std::erase_if(groups, [](const Group& group) { return !group.label.empty(); });
  if (!only_new) put(stdout, "# Accepted findings, for opdiff run --known.\n");
  // The next hunt meets the same causes in other cases.
  put(stdout, known_file_for(groups, reason, holds_hunt(store)));
  return kExitClean;
}

const Registration kKnown({Topic::reading, "known",
                           "Write a file for --known that accepts a run's findings",
                           known_command});

}  // namespace
}  // namespace opdiff
