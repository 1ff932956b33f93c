#include "cli/commands.h"

#include <algorithm>

namespace opdiff {
namespace {

std::vector<Command>& registered() {
  static std::vector<Command> commands;
  return commands;
}

}  // namespace

Registration::Registration(const Command& command) noexcept {
  const auto order = [](const Command& c) { return std::pair(c.topic, std::string_view(c.name)); };
  std::vector<Command>& commands = registered();
  commands.insert(std::find_if(commands.begin(), commands.end(),
                               [&](const Command& other) { return order(command) < order(other); }),
                  command);
}

const std::vector<Command>& all_commands() { return registered(); }

}  // namespace opdiff
