// The tokens of Python-like literals. Every read skips the spaces before it, and every failure
// is a ParseError that points at the spot.
#pragma once

#include <string>
#include <string_view>

#include "case/case.h"

namespace opdiff {

class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text) {}

  // The offset of the next token.
  size_t position();
  void rewind(size_t position) { at_ = position; }
  // The next token's first byte, or 0 at the end.
  char peek();
  // True at the end of the text or at a # comment.
  bool at_end();

  bool accept(char symbol);
  void expect(char symbol);
  // A name that may hold dots; empty if there is none here.
  std::string_view word();
  bool at_string();
  std::string string();
  bool at_number();
  // An integer, a float, or a complex number written as 1.5+2j.
  Value number();

  [[noreturn]] void fail_expected(std::string_view what);

 private:
  Value unsigned_number(bool negative);
  std::string_view rest() const { return text_.substr(at_); }

  std::string_view text_;
  size_t at_ = 0;
};

}  // namespace opdiff
