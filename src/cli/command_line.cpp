#include "cli/command_line.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/text.h"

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

}  // namespace

CommandLine::CommandLine(const std::string& name, const std::string& summary,
                         std::vector<std::string> arguments)
    : app_(std::make_unique<CLI::App>(summary, "opdiff " + name)),
      arguments_(std::move(arguments)) {
  app_->get_formatter()->label("...", "");
}

CommandLine::~CommandLine() = default;

void CommandLine::option(const std::string& names, const std::string& placeholder,
                         const std::string& help, const Setter& set) {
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

void CommandLine::flag(const std::string& names, const std::string& help, bool& target) {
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

void CommandLine::parse() {
  try {
    app_->parse(std::vector(arguments_.rbegin(), arguments_.rend()));
  } catch (const CLI::CallForHelp&) {
    fmt::print("{}", app_->help());
    throw HelpShown();
  } catch (const CLI::ParseError& error) {
    throw UserError(fmt::format("{}\nSee {} --help.", error.what(), app_->get_name()));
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

CommandLine::Setter one_of(std::vector<std::string> choices, CommandLine::Setter set) {
  return [choices = std::move(choices), set = std::move(set)](const std::string& text) {
    if (std::find(choices.begin(), choices.end(), text) == choices.end()) {
      throw UserError(fmt::format("\"{}\" is not one of {}", text, fmt::join(choices, ", ")));
    }
    set(text);
  };
}

CommandLine::Setter each_of(std::vector<std::string> choices, CommandLine::Setter set) {
  return [one = one_of(std::move(choices), std::move(set))](const std::string& text) {
    if (text.empty()) one(text);
    for (const std::string& item : split(text, ',')) one(std::string(trim(item)));
  };
}

}  // namespace opdiff
