// Python's operators on literals, with every result bounded.
#pragma once

#include "case/literal.h"

namespace opdiff {

inline constexpr __int128_t kLargestInteger = __int128_t{1} << 100;

Literal complex_literal(double real, double imaginary);

// One for each text, since all repetition in it shares a limit.
class Arithmetic {
 public:
  // `sign` is one of + - * / %, f for // and ^ for **. Throws std::domain_error.
  Literal apply(char sign, Literal a, const Literal& b);

 private:
  Literal repeat(const Literal& sequence, __int128_t times);

  size_t repeated_ = 0;
};

}  // namespace opdiff
