#include "base/error.h"
#include "cli/commands.h"
#include "report/export.h"

namespace opdiff {
namespace {

int export_command(CommandLine& line) {
  std::string folder;
  std::string format = "jsonl";
  line.positional("DIR", "A run's folder", folder);
  line.option("--format", "NAME", "jsonl (the default)", one_of({"jsonl"}, into(format)));
  line.parse();
  export_jsonl(Store::open(folder), stdout);
  if (std::ferror(stdout) != 0) throw_errno("cannot write the output");
  return kExitClean;
}

const Registration kCommand({Topic::reading, "export", "Write a run's verdicts to standard output",
                             export_command});

}  // namespace
}  // namespace opdiff
