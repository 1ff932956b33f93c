#include <fmt/format.h>

#include <cstdio>
#include <filesystem>
#include <unordered_set>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "cli/commands.h"
#include "generate/generator.h"
#include "os/process.h"
#include "os/python.h"

namespace opdiff {
namespace {

// Gives how many it wrote. A line is repeated only if the next few are no newer.
int64_t write_generated(LineGenerator& generator, int count) {
  constexpr int kMostSkipped = 8;
  std::unordered_set<uint64_t> written;
  uint64_t index = 0;
  for (int done = 0; done < count; ++done) {
    std::optional<std::string> line;
    for (int skipped = 0; skipped < kMostSkipped; ++skipped) {
      auto next = generator.line(index++);
      if (!next) continue;
      line = std::move(next);
      if (written.insert(hash_bytes(*line)).second) break;
    }
    if (!line) return done;
    fmt::print("{}\n", *line);
  }
  return count;
}

int generate_command(CommandLine& line) {
  std::vector<std::string> patterns;
  std::vector<std::string> plugins;
  int count = 20;
  uint64_t seed = 0;
  bool big = false;
  bool opinfo = false;
  line.positionals("API", "Names or globs, such as 'paddle.linalg.*'", patterns, true);
  line.option("-n,--lines", "N", "Lines for each API (default: 20)", whole_into(count, 1));
  line.option("--seed", "N", "Changes every line (default: 0)", whole_into(seed));
  line.flag("--big", "Give each line a tensor of over 2^31 elements", big);
  line.flag("--opinfo", "Write the samples of the installed PyTorch's own tests instead", opinfo);
  line.option("--plugin", "FILE", "A Python file to run first; may be repeated",
              [&](const std::string& path) {
                if (!std::filesystem::is_regular_file(path))
                  throw UserError("no such file: " + path);
                plugins.push_back(std::filesystem::absolute(path).lexically_normal());
              });
  line.parse();
  if (opinfo) {
    if (big || !plugins.empty()) throw UserError("--opinfo takes neither --big nor --plugin");
    patterns.insert(patterns.begin(), {std::to_string(count), std::to_string(seed)});
    exec_command(python_command("_commands.opinfo", patterns));
  }

  const std::vector<ApiDescription> apis = describe_apis(patterns, plugins);
  // A statement that does not parse stops the command before its first line.
  std::vector<LineGenerator> generators;
  generators.reserve(apis.size());
  for (const ApiDescription& api : apis) generators.emplace_back(api, seed, big);
  int64_t lines = 0;
  int64_t served = 0;
  bool complained = false;
  for (size_t i = 0; i < apis.size(); ++i) {
    LineGenerator generator = std::move(generators[i]);
    const int64_t written = write_generated(generator, count);
    lines += written;
    served += written > 0;
    if (generator.complaint().empty()) continue;
    fmt::print(stderr, "opdiff: {}: {}\n", apis[i].api, generator.complaint());
    complained = true;
  }
  if (std::fflush(stdout) != 0) throw_errno("cannot write the cases");
  fmt::print(stderr, "{} for {}\n", counted(lines, "line"), counted(served, "API"));
  // Many operators can have no big tensor, and that is nobody's mistake.
  return lines == 0 || (complained && !big) ? kExitFindings : kExitClean;
}

const Registration kGenerate({Topic::cases, "generate", "Write legal, varied lines for any API",
                              generate_command});

}  // namespace
}  // namespace opdiff
