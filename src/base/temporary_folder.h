#pragma once

#include <filesystem>
#include <string>

namespace opdiff {

// A new folder in TMPDIR, or else /tmp, that is removed with all that it holds.
class TemporaryFolder {
 public:
  // Its name is "opdiff-<purpose>-" and random letters. Throws UserError.
  explicit TemporaryFolder(const std::string& purpose);
  TemporaryFolder(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  // Absolute, and without links.
  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace opdiff
