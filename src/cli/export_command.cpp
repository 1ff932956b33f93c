#include "cli/commands.h"
#include "cli/reading.h"
#include "report/export.h"

namespace opdiff {
namespace {

int export_command(CommandLine& line) {
  const std::map<std::string, decltype(&export_jsonl)> formats = {{"jsonl", export_jsonl},
                                                                  {"csv", export_csv},
                                                                  {"junit", export_junit},
                                                                  {"markdown", export_markdown}};
  std::vector<std::string> names;
  names.reserve(formats.size());
  for (const auto& [name, write] : formats) names.push_back(name);
  Reading reading(line);
  std::string format = "jsonl";
  line.option("--format", "NAME", "jsonl (the default), csv, junit, or markdown for a summary",
              one_of(names, into(format)));
  line.parse();
  formats.at(format)(Store::open(reading.folder), reading.known_file, stdout);
  return kExitClean;
}

const Registration kExport({Topic::reading, "export", "Write a run's verdicts to standard output",
                            export_command});

}  // namespace
}  // namespace opdiff
