#include "case/literal.h"

#include <fmt/format.h>

#include <cmath>

#include "case/printer.h"

namespace opdiff {
namespace {

std::string real_text(double value) {
  if (std::isinf(value)) return value < 0 ? "-inf" : "inf";
  return float_text(value);
}

std::string in_quotes(std::string_view text) {
  std::string out = "'";
  for (const char c : text) {
    if (c == '\'' || c == '\\') out += '\\';
    out +=
        static_cast<unsigned char>(c) < 0x20 ? fmt::format("\\x{:02x}", int{c}) : std::string(1, c);
  }
  return out + '\'';
}

}  // namespace

const Literal& Literal::operator[](std::string_view key) const {
  static const Literal absent;
  for (size_t i = 0; kind == dict && i < items.size(); i += 2) {
    if (items[i].kind == string && items[i].text == key) return items[i + 1];
  }
  return absent;
}

Literal& Literal::set(Literal key, Literal value) {
  kind = dict;
  for (size_t i = 0; i < items.size(); i += 2) {
    const Literal& old = items[i];
    if (old.kind == key.kind && old.text == key.text && old.whole == key.whole &&
        old.number == key.number) {
      items[i + 1] = std::move(value);
      return *this;
    }
  }
  items.push_back(std::move(key));
  items.push_back(std::move(value));
  return *this;
}

std::string repr(const Literal& value) {
  switch (value.kind) {
    case Literal::none:
      return "None";
    case Literal::boolean:
      return value.is_true() ? "True" : "False";
    case Literal::integer:
      return fmt::format("{}", value.whole);
    case Literal::real:
      return real_text(value.number.real());
    case Literal::complex:
      return fmt::format("complex({}, {})", real_text(value.number.real()),
                         real_text(value.number.imag()));
    case Literal::string:
      return in_quotes(value.text);
    default:
      break;
  }
  const int bracket = value.kind - Literal::tuple;
  std::string out(1, "([{"[bracket]);
  for (size_t i = 0; i < value.items.size(); ++i) {
    if (i > 0) out += value.kind == Literal::dict && i % 2 == 1 ? ": " : ", ";
    out += repr(value.items[i]);
  }
  if (value.kind == Literal::tuple && value.items.size() == 1) out += ',';
  return out + ")]}"[bracket];
}

}  // namespace opdiff
