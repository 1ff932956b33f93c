#include "case/scanner.h"

#include <fmt/format.h>

#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include "base/text.h"
#include "case/parser.h"

namespace opdiff {
namespace {

struct Quotes {
  std::string_view open;
  std::string_view close;
};
// The curly ones are what a word processor or a chat window makes of the others.
constexpr std::array<Quotes, 4> kQuotes = {
    {{"\"", "\""}, {"'", "'"}, {"\u201c", "\u201d"}, {"\u2018", "\u2019"}}};

// Python refuses to convert integers of some thousands of digits; no operator takes one of 40.
constexpr size_t kLongestInteger = 40;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool starts_word(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }

const Quotes* quotes_opening(std::string_view text) {
  for (const auto& quotes : kQuotes) {
    if (text.starts_with(quotes.open)) return &quotes;
  }
  return nullptr;
}

std::optional<double> non_finite(std::string_view word) {
  for (const std::string_view module : {"math.", "numpy.", "np."}) {
    if (word.starts_with(module)) word.remove_prefix(module.size());
  }
  if (word == "inf") return INFINITY;
  if (word == "nan") return NAN;
  return std::nullopt;
}

double to_double(std::string_view digits) {
  double value = 0;
  if (std::from_chars(digits.begin(), digits.end(), value).ec == std::errc()) return value;
  // Out of range: strtod gives the infinity or the zero that Python would.
  return std::strtod(std::string(digits).c_str(), nullptr);
}

// For text that starts like "x1b". opdiff writes control characters so, to spare the terminal.
std::optional<char> escaped_control(std::string_view text) {
  if (text.size() < 3 || text[0] != 'x') return std::nullopt;
  unsigned code = 0;
  const char* end = text.data() + 3;
  if (std::from_chars(text.data() + 1, end, code, 16).ptr != end) return std::nullopt;
  return code < 0x20 || code == 0x7f ? std::optional(char(code)) : std::nullopt;
}

}  // namespace

size_t Scanner::position() {
  // Nearly every token follows its neighbour directly.
  if (at_ < text_.size() && text_[at_] > ' ' && text_[at_] < '\x7f') return at_;
  while (const size_t length = leading_space(rest())) at_ += length;
  return at_;
}

char Scanner::peek() { return position() < text_.size() ? text_[at_] : '\0'; }

bool Scanner::at_end() { return position() == text_.size() || text_[at_] == '#'; }

bool Scanner::accept(char symbol) {
  if (peek() != symbol) return false;
  ++at_;
  return true;
}

void Scanner::expect(char symbol) {
  if (!accept(symbol)) fail_expected(fmt::format("'{}'", symbol));
}

std::string_view Scanner::word() {
  if (!starts_word(peek())) return {};
  const size_t start = at_;
  for (; at_ < text_.size(); ++at_) {
    const char c = text_[at_];
    const bool inner_dot = c == '.' && at_ + 1 < text_.size() && starts_word(text_[at_ + 1]);
    if (!starts_word(c) && !is_digit(c) && !inner_dot) break;
  }
  return text_.substr(start, at_ - start);
}

bool Scanner::at_string() {
  position();
  return quotes_opening(rest()) != nullptr;
}

std::string Scanner::string() {
  const size_t start = position();
  const Quotes* quotes = quotes_opening(rest());
  if (quotes == nullptr) fail_expected("a quoted string");
  at_ += quotes->open.size();
  std::string content;
  while (!rest().starts_with(quotes->close)) {
    if (at_ == text_.size()) throw ParseError(start, "this string is never closed");
    char c = text_[at_++];
    if (c == '\\' && at_ < text_.size() && contains("\\\"'nr", text_.substr(at_, 1))) {
      c = text_[at_++];
      c = c == 'n' ? '\n' : c == 'r' ? '\r' : c;
    } else if (const auto control = c == '\\' ? escaped_control(rest()) : std::nullopt) {
      c = *control;
      at_ += 3;
    }
    content += c;
  }
  at_ += quotes->close.size();
  if (valid_utf8(content) != content) throw ParseError(start, "this string is not UTF-8");
  return content;
}

bool Scanner::at_number() {
  const char c = peek();
  if (is_digit(c) || c == '-' || c == '+') return true;
  if (c == '.') return at_ + 1 < text_.size() && is_digit(text_[at_ + 1]);
  if (c != 'i' && c != 'm' && c != 'n') return false;
  const size_t start = at_;
  const bool found = non_finite(word()).has_value();
  at_ = start;
  return found;
}

Value Scanner::number() {
  const bool negative = accept('-');
  if (!negative) accept('+');
  Value first = unsigned_number(negative);
  const char sign = peek();
  if ((sign != '+' && sign != '-') || !(first.as<double>() || first.as<int64_t>())) return first;
  const size_t operation = at_++;
  const Value second = unsigned_number(sign == '-');
  const auto* imaginary = second.as<std::complex<double>>();
  if (imaginary == nullptr) throw ParseError(operation, "arithmetic is not evaluated");
  const double real = first.as<double>() ? *first.as<double>() : double(*first.as<int64_t>());
  return {std::complex(real, imaginary->imag())};
}

Value Scanner::unsigned_number(bool negative) {
  const double sign = negative ? -1 : 1;
  const size_t start = position();
  if (const auto special = non_finite(word())) return {sign * *special};
  at_ = start;
  const auto skip_digits = [&] {
    const size_t from = at_;
    while (at_ < text_.size() && is_digit(text_[at_])) ++at_;
    return at_ - from;
  };
  const auto skip_one_of = [&](std::string_view symbols) {
    const bool found = at_ < text_.size() && symbols.find(text_[at_]) != std::string_view::npos;
    at_ += found;
    return found;
  };
  const size_t whole_digits = skip_digits();
  if (whole_digits + (skip_one_of(".") ? skip_digits() : 0) == 0) {
    at_ = start;
    fail_expected("a number");
  }
  if (skip_one_of("eE")) {
    skip_one_of("+-");
    if (skip_digits() == 0) fail_expected("an exponent");
  }
  const std::string_view digits = text_.substr(start, at_ - start);
  if (skip_one_of("jJ")) return {std::complex(0.0, sign * to_double(digits))};
  if (digits.size() != whole_digits) return {sign * to_double(digits)};

  uint64_t magnitude = 0;
  const bool fits = std::from_chars(digits.begin(), digits.end(), magnitude).ec == std::errc();
  if (fits && magnitude <= uint64_t{INT64_MAX} + negative) {
    return {static_cast<int64_t>(negative ? 0 - magnitude : magnitude)};
  }
  const std::string_view significant = digits.substr(digits.find_first_not_of('0'));
  if (significant.size() > kLongestInteger) throw ParseError(start, "this integer is too long");
  return {BigInteger{(negative ? "-" : "") + std::string(significant)}};
}

void Scanner::fail_expected(std::string_view what) {
  const bool ended = position() == text_.size();
  throw ParseError(at_, fmt::format("expected {}{}", what, ended ? ", but the line ends" : ""));
}

}  // namespace opdiff
