#include "cli/own_code.h"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "exec/kernel_entry.h"

namespace opdiff {
namespace {

std::string whole_path(const std::string& path) {
  if (!std::filesystem::is_regular_file(path)) throw UserError("no such file: " + path);
  return std::filesystem::absolute(path).lexically_normal();
}

bool is_dotted_name(const std::string& text) {
  const auto is_word = [](const std::string& word) {
    return !word.empty() && std::isdigit(static_cast<unsigned char>(word[0])) == 0 &&
           std::ranges::all_of(word, [](unsigned char c) { return std::isalnum(c) || c == '_'; });
  };
  return !text.empty() && !text.ends_with('.') && std::ranges::all_of(split(text, '.'), is_word);
}

// SOURCE:NAME, with a file's whole path. Without a source of its own, it is in `source`.
std::string callable_place(const std::string& text, std::string source) {
  const size_t colon = text.rfind(':');
  const std::string name = text.substr(colon + 1);
  if (colon != std::string::npos) source = text.substr(0, colon);
  const bool is_file = source.ends_with(".py");
  if (!is_dotted_name(name) || !(is_file || is_dotted_name(source))) {
    throw UserError("expected FILE.py:NAME or MODULE:NAME, as in norm.py:rms_norm=plain_rms_norm");
  }
  return (is_file ? whole_path(source) : source) + ":" + name;
}

std::string kernel_entry(const std::string& text) {
  // A folder's name may have an equals sign too.
  const size_t equals = text.find('=', text.find(':'));
  const std::string subject = callable_place(text.substr(0, equals), "");
  std::string entry = std::string(kKernelEntry) + subject;
  if (equals == std::string::npos) return entry;
  return entry + "=" +
         callable_place(text.substr(equals + 1), subject.substr(0, subject.rfind(':')));
}

void add_once(std::vector<std::string>& items, const std::string& item) {
  if (std::ranges::count(items, item) == 0) items.push_back(item);
}

}  // namespace

void declare_own_code(CommandLine& line, Settings& settings) {
  line.option(
      "--plugin", "FILE", "A Python file that adds operators or records; may be repeated",
      [&settings](const std::string& path) { add_once(settings.plugins, whole_path(path)); });
  line.option(
      "--kernel", "FILE:NAME=REFERENCE",
      "A callable of yours, for lines as torch.own.NAME or paddle.own.NAME; may be repeated",
      [&settings](const std::string& text) { add_once(settings.plugins, kernel_entry(text)); });
}

}  // namespace opdiff
