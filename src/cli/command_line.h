// One command's options. It wraps CLI11, which is too slow to compile into every command's file.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace opdiff {

// Thrown by parse() after it has printed the help.
struct HelpShown {};

class CommandLine {
 public:
  // Takes an option's text. It may throw a UserError, which gets the option's name in front.
  using Setter = std::function<void(const std::string&)>;

  CommandLine(const std::string& name, const std::string& summary,
              std::vector<std::string> arguments);
  ~CommandLine();

  // `names` is like "-j,--workers". The setter is called once for each time it is given.
  void option(const std::string& names, const std::string& placeholder, const std::string& help,
              const Setter& set);
  // An option whose value may be left out, and is then `implied`.
  void option_or_flag(const std::string& names, const std::string& placeholder,
                      const std::string& help, const std::string& implied, const Setter& set);
  // One that takes all the words up to the next option. The setter is called for each.
  void option_of_words(const std::string& names, const std::string& placeholder,
                       const std::string& help, const Setter& set);
  void flag(const std::string& names, const std::string& help, bool& target);
  void positional(const std::string& name, const std::string& help, std::string& target,
                  bool required = true);
  void positionals(const std::string& name, const std::string& help,
                   std::vector<std::string>& target, bool required = false);

  // For an option that several commands share: replaces a part of its help, or leaves it out.
  void reword(const std::string& name, const std::string& part, const std::string& with);
  void hide(const std::string& name);

  // As typed, for a command that reads them by rules of its own.
  const std::vector<std::string>& arguments() const { return arguments_; }
  // For a command that takes its options from the command line alone.
  void ignore_config() { configurable_ = false; }
  // For a command whose options all take a value, once they are declared: any unique start of a
  // name will do, and `--name=` gives an empty value. Throws UserError.
  void accept_argparse_spellings();
  // Makes parse() print the candidates for the last argument, for a shell, and throw HelpShown.
  void complete_instead() { completing_ = true; }

  // Options that the arguments lack are taken from the config file. Throws UserError or HelpShown.
  void parse();

 private:
  struct Declared {
    Setter set;
    bool is_flag;
  };
  void apply_config(const std::string& file);
  void print_candidates() const;

  std::string name_;
  std::map<std::string, Declared> declared_;  // by long name, with its dashes
  bool configurable_ = true;
  bool completing_ = false;
  std::unique_ptr<CLI::App> app_;
  std::vector<std::string> arguments_;
};

// Setters for the usual types.
CommandLine::Setter into(std::string& target);
CommandLine::Setter append_to(std::vector<std::string>& target);
CommandLine::Setter whole_into(int& target, int least);
CommandLine::Setter whole_into(uint64_t& target);
// A finite number, at least 0, or with `positive` above it.
CommandLine::Setter number_into(double& target, bool positive = false);
// "a, b": calls `set` with each item that is not empty.
CommandLine::Setter each_item(CommandLine::Setter set);
// "a,b": calls `set` with each item, which must be one of `choices`.
CommandLine::Setter each_of(std::vector<std::string> choices, CommandLine::Setter set);
CommandLine::Setter one_of(std::vector<std::string> choices, CommandLine::Setter set);

}  // namespace opdiff
