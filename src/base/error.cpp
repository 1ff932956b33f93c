#include "base/error.h"

#include <cerrno>
#include <system_error>

namespace opdiff {

void throw_errno(const std::string& action) {
  const std::string reason = std::generic_category().message(errno);
  throw UserError(action + ": " + reason);
}

}  // namespace opdiff
