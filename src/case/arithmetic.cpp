#include "case/arithmetic.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace opdiff {
namespace {

constexpr size_t kMostRepeated = 100'000;

[[noreturn]] void fail(const char* cause) { throw std::domain_error(cause); }

size_t weight(const Literal& value) {
  size_t total = 1 + value.text.size() / 16;
  for (const Literal& item : value.items) total += weight(item);
  return total;
}

Literal on_integers(char sign, __int128_t a, __int128_t b) {
  Literal result(1);
  __int128_t& r = result.whole;
  bool overflow = false;
  if (sign == '+' || sign == '-') r = sign == '+' ? a + b : a - b;
  if (sign == '*') overflow = __builtin_mul_overflow(a, b, &r);
  if (sign == 'f' || sign == '%') {
    r = a / b - (a % b != 0 && (a < 0) != (b < 0));
    if (sign == '%') r = a - r * b;
  }
  // Beyond 128 factors only the parity matters: any base but -1, 0 and 1 has overflowed.
  for (auto left = b > 128 ? 128 + b % 2 : b; sign == '^' && left > 0 && !overflow; --left) {
    overflow = __builtin_mul_overflow(r, a, &r);
  }
  if (overflow || r > kLargestInteger || r < -kLargestInteger) fail("this integer is too large");
  return result;
}

}  // namespace

Literal complex_literal(double real, double imaginary) {
  Literal value(Literal::complex);
  value.number = {real, imaginary};
  return value;
}

Literal Arithmetic::repeat(const Literal& sequence, __int128_t times) {
  times = sequence.items.empty() ? 0 : std::clamp<__int128_t>(times, 0, kMostRepeated + 1);
  repeated_ += weight(sequence) * size_t(times);
  if (repeated_ > kMostRepeated) fail("too much repetition");
  Literal result(sequence.kind);
  while (times-- > 0)
    result.items.insert(result.items.end(), sequence.items.begin(), sequence.items.end());
  return result;
}

Literal Arithmetic::apply(char sign, Literal a, const Literal& b) {
  if (sign == '*' && a.is_sequence() && b.kind == Literal::integer) return repeat(a, b.whole);
  if (sign == '*' && b.is_sequence() && a.kind == Literal::integer) return repeat(b, a.whole);
  if (sign == '+' && a.is_sequence() && a.kind == b.kind) {
    a.items.insert(a.items.end(), b.items.begin(), b.items.end());
    return a;
  }
  if ((sign == '+' || sign == '-') && a.is_number() && b.kind == Literal::complex) {
    const auto z = sign == '+' ? b.number : -b.number;
    return complex_literal(a.as_double() + z.real(), z.imag());
  }
  if (!a.is_number() || !b.is_number()) fail("arithmetic needs real numbers");
  const double x = a.as_double();
  const double y = b.as_double();
  if (y == 0 && (sign == '/' || sign == 'f' || sign == '%')) fail("division by zero");
  if (a.kind != Literal::real && b.kind != Literal::real && sign != '/' &&
      (sign != '^' || y >= 0)) {
    return on_integers(sign, a.whole, b.whole);
  }
  switch (sign) {
    case '+':
      return x + y;
    case '-':
      return x - y;
    case '*':
      return x * y;
    case '/':
      return x / y;
    case 'f':
      return std::floor(x / y);
    case '%':
      return x - std::floor(x / y) * y;
    default:
      return std::pow(x, y);
  }
}

}  // namespace opdiff
