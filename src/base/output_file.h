// The one way to write a file that a user named.
//
// The text goes to a hidden file beside the target, which takes the target's place on commit(). So
// an error or an interrupt leaves the old file as it was. A link stays a link, and the file that it
// leads to is replaced. "-", /dev/stdout, pipes and devices cannot be replaced, and are written to
// as the text comes.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace opdiff {

inline constexpr size_t kRecognisedBytes = 1 << 16;

struct OutputRules {
  // What the output is, for messages: "an HTML report".
  std::string kind;
  // Whether a file that is already there is an earlier output of this kind, judged by its first
  // kRecognisedBytes. Without this function only an empty file is replaced.
  std::function<bool(std::string_view start)> is_earlier_output;
  // The files that the command reads, or writes for another purpose. They need not exist.
  std::vector<std::filesystem::path> inputs;
};

// For OutputRules::is_earlier_output, where the user plainly asked to have the file replaced.
inline bool any_content(std::string_view) { return true; }

// Whether the two names lead to one file, or would once it is made.
bool same_file(const std::filesystem::path& a, const std::filesystem::path& b);

// Throws the UserError that opening an OutputFile would, and touches nothing. Call it before long
// work whose result is written at the end.
void check_output(const std::filesystem::path& path, const OutputRules& rules);

// Every function throws a UserError that names the file.
class OutputFile {
 public:
  OutputFile(const std::filesystem::path& path, const OutputRules& rules);
  OutputFile(const OutputFile&) = delete;
  // Drops what was not committed.
  ~OutputFile();

  // Buffered, so small pieces are cheap.
  void write(std::string_view text);
  void commit();

 private:
  void send(std::string_view text);

  std::string name_;
  std::filesystem::path target_;
  std::filesystem::path partial_;  // Empty for a stream, and after commit().
  Fd file_;
  std::string buffer_;
};

void write_output(const std::filesystem::path& path, std::string_view content,
                  const OutputRules& rules);

}  // namespace opdiff
