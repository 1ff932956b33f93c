#include "base/file.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/error.h"

namespace opdiff {

Fd::~Fd() {
  if (fd_ >= 0) close(fd_);
}

Fd open_file(const std::filesystem::path& path, int flags) {
  Fd file(open(path.c_str(), flags | O_CLOEXEC, 0666));
  if (!file) throw_errno("cannot open " + path.string());
  return file;
}

std::string read_file(const std::filesystem::path& path) {
  const Fd file = open_file(path, O_RDONLY);
  std::string content;
  std::array<char, 1 << 16> buffer;
  while (const ssize_t size = read_some(file.get(), buffer.data(), buffer.size())) {
    if (size < 0) throw_errno("cannot read " + path.string());
    content.append(buffer.data(), size);
  }
  return content;
}

void write_file(const std::filesystem::path& path, std::string_view content) {
  // A device or a pipe, such as /dev/stdout, must not be replaced.
  std::error_code ignored;
  if (std::filesystem::is_other(std::filesystem::status(path, ignored)) ||
      std::filesystem::is_symlink(path, ignored)) {
    if (write_all(open_file(path, O_WRONLY | O_CREAT | O_TRUNC).get(), content)) return;
    throw_errno("cannot write " + path.string());
  }
  const std::string partial = path.string() + ".part" + std::to_string(getpid());
  const Fd file(open(partial.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (file && write_all(file.get(), content) && rename(partial.c_str(), path.c_str()) == 0) return;
  const int cause = errno;
  unlink(partial.c_str());
  errno = cause;
  throw_errno("cannot write " + path.string());
}

void make_folder(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) throw UserError("cannot create the folder " + path.string() + ": " + error.message());
}

bool write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(fd, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(written);
  }
  return true;
}

ssize_t read_some(int fd, char* buffer, size_t size) {
  while (true) {
    const ssize_t got = read(fd, buffer, size);
    if (got >= 0 || errno != EINTR) return got;
  }
}

}  // namespace opdiff
