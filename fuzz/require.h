#pragma once

#include <fmt/format.h>

#include <cstdlib>

namespace opdiff {

inline void require(bool holds, std::string_view promise) {
  if (holds) return;
  fmt::print(stderr, "broken: {}\n", promise);
  std::abort();
}

}  // namespace opdiff
