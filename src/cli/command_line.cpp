#include "cli/command_line.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "cli/config_file.h"

namespace opdiff {
namespace {

template <class T>
T parse_number(const std::string& text, std::string_view wanted, bool (*acceptable)(T) = nullptr) {
  T value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end || (acceptable && !acceptable(value))) {
    throw UserError(fmt::format("expected {}, not \"{}\"", wanted, text));
  }
  return value;
}

// A named type, so that completion can find the choices in a Setter.
struct Choice {
  std::vector<std::string> choices;
  CommandLine::Setter set;
  bool several;

  void operator()(const std::string& text) const {
    if (!several || text.empty()) return take(text);
    for (const std::string& item : split(text, ',')) take(std::string(trim(item)));
  }
  void take(const std::string& item) const {
    if (std::find(choices.begin(), choices.end(), item) == choices.end()) {
      throw UserError(fmt::format("\"{}\" is not one of {}", item, fmt::join(choices, ", ")));
    }
    set(item);
  }
};

}  // namespace

CommandLine::CommandLine(const std::string& name, const std::string& summary,
                         std::vector<std::string> arguments)
    : name_(name),
      app_(std::make_unique<CLI::App>(summary, "opdiff " + name)),
      arguments_(std::move(arguments)) {
  app_->get_formatter()->label("...", "");
}

CommandLine::~CommandLine() = default;

void CommandLine::option(const std::string& names, const std::string& placeholder,
                         const std::string& help, const Setter& set) {
  declared_[split(names, ',').back()] = {set, false};
  const auto take = [set, name = split(names, ',').back()](const CLI::results_t& values) {
    try {
      for (const std::string& value : values) set(value);
    } catch (const UserError& error) {
      throw UserError(name + ": " + error.what());
    }
    return true;
  };
  app_->add_option(names, CLI::callback_t(take), help)
      ->type_name(placeholder)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

void CommandLine::option_or_flag(const std::string& names, const std::string& placeholder,
                                 const std::string& help, const std::string& implied,
                                 const Setter& set) {
  option(names, placeholder, help,
         [implied, set](const std::string& text) { set(text.empty() ? implied : text); });
  app_->get_option(split(names, ',').back())->expected(0, 1)->default_str(implied);
}

void CommandLine::option_of_words(const std::string& names, const std::string& placeholder,
                                  const std::string& help, const Setter& set) {
  option(names, placeholder, help, set);
  app_->get_option(split(names, ',').back())->expected(1, -1)->allow_extra_args();
}

void CommandLine::flag(const std::string& names, const std::string& help, bool& target) {
  const auto set = [&target](const std::string& text) { target = text == "true"; };
  declared_[split(names, ',').back()] = {one_of({"true", "false"}, set), true};
  app_->add_flag(names, target, help);
}

void CommandLine::positional(const std::string& name, const std::string& help, std::string& target,
                             bool required) {
  app_->add_option(name, target, help)->type_name("")->required(required);
}

void CommandLine::positionals(const std::string& name, const std::string& help,
                              std::vector<std::string>& target, bool required) {
  app_->add_option(name, target, help)->type_name("")->required(required);
}

void CommandLine::reword(const std::string& name, const std::string& part,
                         const std::string& with) {
  CLI::Option* option = app_->get_option(name);
  std::string help = option->get_description();
  option->description(help.replace(help.find(part), part.size(), with));
}

void CommandLine::hide(const std::string& name) { app_->get_option(name)->group(""); }

void CommandLine::accept_argparse_spellings() {
  const std::vector<std::string> typed = std::exchange(arguments_, {});
  for (auto word = typed.begin(); word != typed.end(); ++word) {
    if (!word->starts_with("--") || *word == "--help") {
      arguments_.push_back(*word);
      continue;
    }
    const std::string start = word->substr(0, word->find('='));
    std::vector<std::string> names;
    for (const auto& [name, declared] : declared_) {
      if (declared_.contains(start) ? name == start : name.starts_with(start))
        names.push_back(name);
    }
    if (names.empty())
      throw UserError(fmt::format("unknown flag {}; opdiff {} --help lists them", start, name_));
    if (names.size() > 1)
      throw UserError(fmt::format("{} could be any of {}", start, fmt::join(names, ", ")));
    arguments_.push_back(names[0]);
    if (start != *word) {
      arguments_.push_back(word->substr(start.size() + 1));
    } else if (word + 1 == typed.end() || word[1].starts_with("--")) {
      throw UserError(names[0] + " needs a value");
    }
  }
}

void CommandLine::parse() {
  std::string config;
  bool no_config = false;
  configurable_ &= !declared_.empty();
  if (configurable_) {
    app_->add_option("--config", config, "Usual options (default: ./opdiff.yaml, if it is there)")
        ->type_name("FILE");
    app_->add_flag("--no-config", no_config, "Read no such file");
  }
  if (completing_) {
    print_candidates();
    throw HelpShown();
  }
  try {
    app_->parse(std::vector(arguments_.rbegin(), arguments_.rend()));
  } catch (const CLI::CallForHelp&) {
    fmt::print("{}", app_->help());
    throw HelpShown();
  } catch (const CLI::ParseError& error) {
    throw UserError(fmt::format("{}\nSee {} --help.", error.what(), app_->get_name()));
  }
  std::error_code ignored;
  if (config.empty() && std::filesystem::exists(kConfigFile, ignored)) config = kConfigFile;
  if (configurable_ && !no_config && !config.empty()) apply_config(config);
}

void CommandLine::apply_config(const std::string& file) {
  std::string taken;
  for (const ConfiguredOption& option : read_config(file, name_)) {
    const std::string name = "--" + option.name;
    const auto found = declared_.find(name);
    if (found == declared_.end()) {
      throw UserError(fmt::format("{}: opdiff {} has no option {}", option.place, name_, name));
    }
    if (app_->count(name) > 0) continue;
    for (const std::string& value : option.values) {
      try {
        found->second.set(value);
      } catch (const UserError& error) {
        throw UserError(fmt::format("{}: {}: {}", option.place, option.name, error.what()));
      }
      taken += fmt::format(" {}={}", name, value);
    }
  }
  if (!taken.empty()) fmt::print(stderr, "From {}:{}\n", printable(file), printable(taken));
}

void CommandLine::print_candidates() const {
  // Bash makes three words of --check=smoke.
  std::vector<std::string> words = arguments_;
  if (words.back() == "=") words.emplace_back();
  std::erase(words, "=");
  // The other shells keep it whole.
  std::string joined;
  if (words.back().starts_with("--") && contains(words.back(), "=")) {
    const std::string word = words.back();
    joined = word.substr(0, word.find('=') + 1);
    words.back().resize(joined.size() - 1);
    words.push_back(word.substr(joined.size()));
  }
  const std::string& last = words.back();
  const auto offer = [&](const std::string& candidate) {
    if (candidate.starts_with(last)) fmt::print("{}{}\n", joined, candidate);
  };

  const auto before = words.size() > 1 ? declared_.find(words[words.size() - 2]) : declared_.end();
  if (before != declared_.end() && !before->second.is_flag) {
    const auto* choice = before->second.set.target<Choice>();
    if (choice == nullptr) return;
    const std::string done = choice->several ? last.substr(0, last.rfind(',') + 1) : "";
    for (const std::string& item : choice->choices) offer(done + item);
  } else if (last.starts_with('-')) {
    for (const CLI::Option* option : app_->get_options()) {
      for (const std::string& name : option->get_lnames()) offer("--" + name);
    }
  }
}

CommandLine::Setter into(std::string& target) {
  return [&target](const std::string& text) { target = text; };
}

CommandLine::Setter append_to(std::vector<std::string>& target) {
  return [&target](const std::string& text) { target.push_back(text); };
}

CommandLine::Setter whole_into(int& target, int least) {
  return [&target, least](const std::string& text) {
    target = parse_number<int>(text, "a whole number");
    if (target < least) throw UserError(fmt::format("expected {} or more, not {}", least, target));
  };
}

CommandLine::Setter whole_into(uint64_t& target) {
  return [&target](const std::string& text) {
    target = parse_number<uint64_t>(text, "a whole number, 0 or more");
  };
}

CommandLine::Setter number_into(double& target, bool positive) {
  return [&target, positive](const std::string& text) {
    target = positive ? parse_number<double>(text, "a number above 0",
                                             [](double v) { return v > 0 && std::isfinite(v); })
                      : parse_number<double>(text, "a number, 0 or more",
                                             [](double v) { return v >= 0 && std::isfinite(v); });
  };
}

CommandLine::Setter each_item(CommandLine::Setter set) {
  return [set = std::move(set)](const std::string& text) {
    for (const std::string& item : split(text, ',')) {
      if (!trim(item).empty()) set(std::string(trim(item)));
    }
  };
}

CommandLine::Setter one_of(std::vector<std::string> choices, CommandLine::Setter set) {
  return Choice{std::move(choices), std::move(set), false};
}

CommandLine::Setter each_of(std::vector<std::string> choices, CommandLine::Setter set) {
  return Choice{std::move(choices), std::move(set), true};
}

}  // namespace opdiff
