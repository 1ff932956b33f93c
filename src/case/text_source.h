// A file's text as UTF-8, read in bounded pieces. It may be gzip or xz, and UTF-8, UTF-16 or
// UTF-32 with or without a byte order mark; its first bytes say which.
#pragma once

#include <functional>
#include <string>

namespace opdiff {

// Gives the next piece, and an empty one at the end. Throws UserError.
using TextSource = std::function<std::string()>;

// "-" is standard input.
TextSource open_text(const std::string& path);

}  // namespace opdiff
