#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

namespace opdiff {

// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

// These throw a UserError that names the file.
Fd open_file(const std::filesystem::path& path, int flags);
std::string read_file(const std::filesystem::path& path);
// Readers see the old content or the new, never a part.
void write_file(const std::filesystem::path& path, std::string_view content);
void make_folder(const std::filesystem::path& path);

// False, with errno set, if not all was written.
bool write_all(int fd, std::string_view bytes);
// Up to `size` bytes; 0 at the end, negative on an error. Retries after a signal.
ssize_t read_some(int fd, char* buffer, size_t size);

}  // namespace opdiff
