#pragma once

#include <string_view>

#include "base/file.h"

namespace opdiff {

// The runner on a cluster's node: an ordinary supervisor, whose tasks come over `socket` and whose
// verdicts go back there. Returns when the other end closes. Throws UserError.
void serve_as_node(std::string_view request, Fd socket);

}  // namespace opdiff
