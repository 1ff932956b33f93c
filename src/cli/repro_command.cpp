#include <fmt/format.h>

#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/reducing.h"
#include "reduce/reproducer.h"

namespace opdiff {
namespace {

int repro_command(CommandLine& line) {
  Reducing request(line);
  std::string scripts;
  bool shrink = false;
  line.flag("--shrink", "Shrink the case first", shrink);
  line.option("--scripts", "FOLDER", "Write each script to FOLDER/ID.py, not to standard output",
              into(scripts));
  line.parse();
  if (scripts.empty() && request.ids.size() != 1) {
    throw UserError("give one ID, or --scripts FOLDER for several findings");
  }
  const Store store = Store::open(request.folder);
  const Settings settings = stored_settings(store);
  std::vector<Row> rows = choose_findings(store, request.ids);
  if (!scripts.empty()) make_folder(scripts);
  size_t missing = rows.size();
  if (shrink) rows = shrink_findings(rows, settings, request.limits);

  const auto reproducers = make_reproducers(rows, settings, request.limits.timeout_seconds);
  for (size_t i = 0; i < rows.size(); ++i) {
    const std::string id = id_text(rows[i].id);
    const auto& [script, complaint] = reproducers[i];
    if (script.empty()) {
      fmt::print(stderr, "{}: no script: {}\n", id, printable(complaint));
      continue;
    }
    --missing;
    if (scripts.empty()) {
      fmt::print("{}", script);
    } else {
      const std::filesystem::path file = std::filesystem::path(scripts) / (id + ".py");
      write_file(file, script);
      fmt::print("{}\n", file.string());
    }
  }
  return missing == 0 ? kExitClean : kExitUsage;
}

const Registration kRepro({Topic::reading, "repro",
                           "Write a standalone script that shows a finding", repro_command});

}  // namespace
}  // namespace opdiff
