// The grammar of case lines; docs/case-lines.md describes it. Nothing is ever evaluated.
#pragma once

#include <stdexcept>
#include <string_view>

#include "case/case.h"

namespace opdiff {

inline constexpr size_t kLongestLine = size_t{1} << 20;
inline constexpr int kDeepestNesting = 64;

class ParseError : public std::runtime_error {
 public:
  ParseError(size_t at, const std::string& message) : std::runtime_error(message), offset(at) {}

  size_t offset;  // in bytes from the start of the line
};

// Throws ParseError.
Case parse_case(std::string_view line);

// "file:line:column: cause", then the line, or the part of it near the fault, and a caret.
std::string describe(const ParseError& error, std::string_view line, std::string_view file,
                     int64_t line_number);

}  // namespace opdiff
