#include "generate/term.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "case/parser.h"

namespace opdiff {
namespace {

int64_t combine_wholes(char sign, int64_t a, int64_t b) {
  int64_t result = 0;
  if (sign == '/' || sign == '%') {
    if (b == 0 || a == INT64_MIN) throw Misdraw();
    const int64_t quotient = a / b - (a % b != 0 && (a < 0) != (b < 0));
    return sign == '/' ? quotient : a - quotient * b;
  }
  if (sign == '+'   ? __builtin_add_overflow(a, b, &result)
      : sign == '-' ? __builtin_sub_overflow(a, b, &result)
                    : __builtin_mul_overflow(a, b, &result))
    throw Misdraw();
  return result;
}

double combine_reals(char sign, double a, double b) {
  if (sign == '+') return a + b;
  if (sign == '-') return a - b;
  if (sign == '*') return a * b;
  if (b == 0) throw Misdraw();
  return sign == '/' ? a / b : std::fmod(a, b);
}

Value verbatim_value(const std::string& text) {
  try {
    const Case call = parse_case("paddle.f(" + text + ")");
    if (call.arguments.size() == 1 && call.tensors.empty()) return call.arguments[0].value;
  } catch (const ParseError& error) {
    throw StatementFault(fmt::format("{}: {}", text, error.what()));
  }
  throw StatementFault(text + " is not one value without tensors");
}

bool all_true(const Term& term) {
  return term.has_items() ? std::ranges::all_of(term.items, all_true) : term.is_true();
}

}  // namespace

Term Term::of(const Shape& numbers) {
  Term term{.kind = list};
  term.items.reserve(numbers.size());
  for (const int64_t number : numbers) term.items.push_back(of(number));
  return term;
}

bool Term::is_true() const {
  if (is_number()) return as_real() != 0;
  if (is_sequence()) return !items.empty();
  return kind == text ? !word.empty() : kind != none && kind != absent;
}

void Term::is_not(const char* expected) const {
  constexpr std::array kNames = {"nothing",          "None",    "Ellipsis", "a boolean",
                                 "an integer",       "a float", "a string", "a dtype",
                                 "a verbatim value", "a list",  "a tuple",  "a slice",
                                 "a tensor"};
  throw StatementFault(fmt::format("expected {}, got {}", expected, kNames[kind]));
}

int64_t Term::as_whole() const {
  if (!is_whole()) is_not("an integer");
  return whole;
}

double Term::as_real() const {
  if (!is_number()) is_not("a number");
  return kind == real ? fraction : static_cast<double>(whole);
}

DType Term::as_dtype() const {
  if (kind != dtype && kind != tensor) is_not("a dtype");
  return type;
}

const std::vector<Term>& Term::as_items() const {
  if (!has_items()) is_not("a list or a tensor");
  return items;
}

Shape Term::as_numbers() const {
  if (!has_items()) return {as_whole()};
  Shape numbers;
  numbers.reserve(items.size());
  for (const Term& item : items) numbers.push_back(item.as_whole());
  return numbers;
}

bool are_equal(const Term& a, const Term& b) {
  if (a.is_number() && b.is_number()) return a.as_real() == b.as_real();
  if (a.has_items() && b.has_items()) return std::ranges::equal(a.items, b.items, are_equal);
  return a.kind == b.kind && a.word == b.word && a.type == b.type;
}

Term combine(char sign, const Term& a, const Term& b) {
  return item_by_item(a, b, [sign](const Term& x, const Term& y) {
    if (sign == '<' || sign == '>') return (x.as_real() < y.as_real()) == (sign == '<') ? x : y;
    return x.is_whole() && y.is_whole() ? Term::of(combine_wholes(sign, x.whole, y.whole))
                                        : Term::of(combine_reals(sign, x.as_real(), y.as_real()));
  });
}

bool precedes(const Term& a, const Term& b, bool or_equal) {
  return all_true(item_by_item(a, b, [or_equal](const Term& x, const Term& y) {
    return Term::truth(or_equal ? x.as_real() <= y.as_real() : x.as_real() < y.as_real());
  }));
}

size_t place_among(const Term& index, size_t count) {
  const auto length = static_cast<int64_t>(count);
  const int64_t place = index.as_whole();
  if (place < -length || place >= length) throw Misdraw();
  return place < 0 ? place + length : place;
}

Value as_value(const Term& term, Case& call) {
  switch (term.kind) {
    case Term::absent:
    case Term::none:
      return {None()};
    case Term::ellipsis:
      return {Ellipsis()};
    case Term::boolean:
      return {term.whole != 0};
    case Term::integer:
      return {term.whole};
    case Term::real:
      return {term.fraction};
    case Term::text:
      return {term.word};
    case Term::dtype:
      return {TypeName{TypeName::dtype, std::string(info(term.type).name)}};
    case Term::verbatim:
      return verbatim_value(term.word);
    case Term::tensor:
      call.tensors.push_back({.dtype = term.type,
                              .shape = term.as_numbers(),
                              .stop_gradient = term.frozen,
                              .range = term.range});
      return {TensorRef{call.tensors.size() - 1}};
    default:
      break;
  }
  Sequence sequence{term.kind == Term::list    ? Sequence::list
                    : term.kind == Term::tuple ? Sequence::tuple
                                               : Sequence::slice};
  for (const Term& item : term.items) sequence.items.push_back(as_value(item, call));
  return {std::move(sequence)};
}

}  // namespace opdiff
