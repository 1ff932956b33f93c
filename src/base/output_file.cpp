#include "base/output_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <random>

#include "base/error.h"

namespace opdiff {

namespace fs = std::filesystem;

namespace {

constexpr size_t kOutputBuffer = 1 << 16;
constexpr int kMostLinks = 40;  // As in Linux.

struct Destination {
  fs::path file;                  // Absolute, with its links followed.
  std::optional<int> descriptor;  // For a name of one of our own, such as /dev/stdout.
};

// The last link may lead to a file that is not there yet, which std::filesystem does not follow.
Destination destination_of(const fs::path& path) {
  std::error_code error;
  const fs::path descriptors = fs::canonical("/proc/self/fd", error);
  fs::path file = fs::absolute(path == "-" ? "/proc/self/fd/1" : path, error);
  for (int links = 0; links < kMostLinks; ++links) {
    const fs::path folder = fs::canonical(file.parent_path(), error);
    if (error) break;
    file = folder / file.filename();
    if (!fs::is_symlink(file, error)) break;
    if (folder == descriptors) return {file, std::stoi(file.filename())};
    file = folder / fs::read_symlink(file, error);
  }
  return {file, std::nullopt};
}

std::string start_of_file(const fs::path& path) {
  std::string start(kRecognisedBytes, '\0');
  const ssize_t size = read_some(open_file(path, O_RDONLY).get(), start.data(), start.size());
  if (size < 0) throw_errno("cannot read " + path.string());
  start.resize(size);
  return start;
}

}  // namespace

bool same_file(const fs::path& a, const fs::path& b) {
  if (a.empty() || b.empty()) return false;
  const fs::path first = destination_of(a).file;
  const fs::path second = destination_of(b).file;
  std::error_code ignored;
  return first == second || fs::equivalent(first, second, ignored);
}

void check_output(const fs::path& path, const OutputRules& rules) {
  if (path.empty()) throw UserError("the name of the output file is empty");
  const std::string action = "cannot write " + path.string();
  const auto [file, descriptor] = destination_of(path);
  std::error_code error;
  const fs::file_status status = fs::status(file, error);
  if (!fs::status_known(status)) throw UserError(action + ": " + error.message());
  if (fs::is_directory(status)) throw UserError(action + ": it is a folder");
  if (fs::is_other(status)) return;
  for (const fs::path& input : rules.inputs) {
    // As an input, "-" is standard input.
    if (!same_file(file, input == "-" ? "/dev/stdin" : input)) continue;
    throw UserError(fmt::format("{}: this command also uses that file{}; choose another name",
                                action, input == path ? "" : ", as " + input.string()));
  }
  if (descriptor) return;
  if (access(file.parent_path().c_str(), W_OK | X_OK) != 0) throw_errno(action);
  if (!fs::exists(status)) return;
  if (access(file.c_str(), W_OK) != 0) throw_errno(action);
  const std::string start = start_of_file(path);
  if (start.empty() || (rules.is_earlier_output && rules.is_earlier_output(start))) return;
  throw UserError(fmt::format(
      "{}: it exists, and is not {} that opdiff wrote; remove it or choose another name", action,
      rules.kind.empty() ? "a file" : rules.kind));
}

OutputFile::OutputFile(const fs::path& path, const OutputRules& rules) : name_(path.string()) {
  check_output(path, rules);
  const auto [file, descriptor] = destination_of(path);
  target_ = file;
  struct stat old = {};
  const bool exists = stat(target_.c_str(), &old) == 0;
  if (descriptor) {
    // Opening it anew would lose its position, and with that the shell's ">>".
    std::fflush(nullptr);
    file_ = Fd(fcntl(*descriptor, F_DUPFD_CLOEXEC, 0));
  } else if (exists && !S_ISREG(old.st_mode)) {
    file_ = Fd(open(target_.c_str(), O_WRONLY | O_CLOEXEC));
  } else {
    partial_ = target_.parent_path() / fmt::format(".opdiff-{:08x}.part", std::random_device()());
    file_ = Fd(open(partial_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    // Some file systems have no permissions to set.
    if (file_ && exists) fchmod(file_.get(), old.st_mode & 0777);
  }
  if (!file_) throw_errno("cannot write " + name_);
}

OutputFile::~OutputFile() {
  if (!partial_.empty()) unlink(partial_.c_str());
}

void OutputFile::send(std::string_view text) {
  if (!write_all(file_.get(), text)) throw_errno("cannot write " + name_);
}

void OutputFile::write(std::string_view text) {
  if (buffer_.size() + text.size() > kOutputBuffer) send(std::exchange(buffer_, {}));
  if (text.size() > kOutputBuffer) return send(text);
  buffer_ += text;
}

void OutputFile::commit() {
  send(std::exchange(buffer_, {}));
  // A full disk may show only when the data is flushed.
  if (!partial_.empty() &&
      (fdatasync(file_.get()) != 0 || rename(partial_.c_str(), target_.c_str()) != 0)) {
    throw_errno("cannot write " + name_);
  }
  partial_.clear();
  file_ = Fd();
}

void write_output(const fs::path& path, std::string_view content, const OutputRules& rules) {
  OutputFile file(path, rules);
  file.write(content);
  file.commit();
}

}  // namespace opdiff
