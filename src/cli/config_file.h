// A project's usual options: opdiff.yaml, with a section for each command.
#pragma once

#include <string>
#include <vector>

namespace opdiff {

inline constexpr const char* kConfigFile = "opdiff.yaml";

struct ConfiguredOption {
  std::string place;  // "opdiff.yaml:3"
  std::string name;   // the long name, without its dashes
  std::vector<std::string> values;
};

// The command's section. Throws UserError for a fault anywhere in the file's structure.
std::vector<ConfiguredOption> read_config(const std::string& file, const std::string& command);

}  // namespace opdiff
