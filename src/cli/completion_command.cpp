#include <fmt/format.h>

#include <map>

#include "base/error.h"
#include "cli/commands.h"

namespace opdiff {
namespace {

// Each asks `opdiff --complete WORD...` for the last word's candidates, and offers files if there
// is none. So a saved script stays right when commands and options are added.
constexpr std::string_view kBash = R"sh(_opdiff() {
  mapfile -t COMPREPLY < <("${COMP_WORDS[0]}" --complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _opdiff opdiff
)sh";

constexpr std::string_view kZsh = R"sh(_opdiff() {
  local -a found
  found=(${(f)"$("${words[1]}" --complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -- $found; else _files; fi
}
compdef _opdiff opdiff
)sh";

constexpr std::string_view kFish = R"sh(function __opdiff_complete
  set -l words (commandline -opc)
  set -l last (commandline -ct)
  set -l program $words[1]
  set -e words[1]
  $program --complete $words "$last" 2>/dev/null | string match '*'
  or __fish_complete_path "$last"
end
complete -c opdiff -f -a '(__opdiff_complete)'
)sh";

int completion_command(CommandLine& line) {
  const std::map<std::string, std::string_view> scripts = {
      {"bash", kBash}, {"zsh", kZsh}, {"fish", kFish}};
  std::string shell;
  line.positional("SHELL", "bash, zsh or fish", shell);
  line.parse();
  if (!scripts.contains(shell)) {
    throw UserError(fmt::format("\"{}\" is not one of bash, zsh, fish", shell));
  }
  fmt::print("{}", scripts.at(shell));
  return kExitClean;
}

const Registration kCompletion({Topic::set_up, "completion", "Write a shell's completion script",
                                completion_command});

}  // namespace
}  // namespace opdiff
