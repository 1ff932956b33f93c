#include "base/temporary_folder.h"

#include <cstdlib>

#include "base/error.h"

namespace opdiff {

namespace fs = std::filesystem;

TemporaryFolder::TemporaryFolder(const std::string& purpose) {
  const char* chosen = std::getenv("TMPDIR");
  const std::string parent = chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
  const std::string action = "cannot make a temporary folder in " + parent;
  std::error_code error;
  std::string name = fs::canonical(parent, error) / ("opdiff-" + purpose + "-XXXXXX");
  if (error) throw UserError(action + ": " + error.message());
  if (mkdtemp(name.data()) == nullptr) throw_errno(action);
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace opdiff
