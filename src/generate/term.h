// The values that a statement computes with.
#pragma once

#include <stdexcept>

#include "case/case.h"

namespace opdiff {

// This draw cannot meet the statement, though another may.
struct Misdraw {};

// The statement asks for something senseless, such as the sum of two strings.
class StatementFault : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Term {
  enum Kind : uint8_t {
    absent,
    none,
    ellipsis,
    boolean,
    integer,
    real,
    text,
    dtype,
    verbatim,  // a value as a case line spells it
    list,
    tuple,
    slice,
    tensor
  };

  static Term of(int64_t number) { return {.kind = integer, .whole = number}; }
  static Term of(double number) { return {.kind = real, .fraction = number}; }
  static Term of(DType type) { return {.kind = dtype, .type = type}; }
  static Term of(std::vector<Term> items) { return {.kind = list, .items = std::move(items)}; }
  static Term of(const Shape& numbers);
  static Term truth(bool value) { return {.kind = boolean, .whole = value}; }

  bool is_whole() const { return kind == integer || kind == boolean; }
  bool is_number() const { return is_whole() || kind == real; }
  bool is_sequence() const { return kind == list || kind == tuple; }
  bool has_items() const { return is_sequence() || kind == tensor; }
  // As in Python, but every tensor is true.
  bool is_true() const;

  // These throw StatementFault if it is something else.
  int64_t as_whole() const;
  double as_real() const;
  DType as_dtype() const;
  const std::vector<Term>& as_items() const;
  // Its items, or a bare number as the only one.
  Shape as_numbers() const;
  [[noreturn]] void is_not(const char* expected) const;

  Kind kind = absent;
  DType type = DType::float32;  // also of a tensor
  bool frozen = false;
  int64_t whole = 0;
  double fraction = 0;
  std::string word;
  std::vector<Term> items;  // of a tensor: its extents
  std::optional<std::array<double, 2>> range;
};

bool are_equal(const Term& a, const Term& b);

// `sign` is one of + - * / %, or < for the lesser and > for the greater.
Term combine(char sign, const Term& a, const Term& b);
// Whether a < b, or with `or_equal` a <= b, for every item.
bool precedes(const Term& a, const Term& b, bool or_equal);

// Calls apply(a, b) on bare values, going through lists item by item.
template <class Apply>
Term item_by_item(const Term& a, const Term& b, const Apply& apply) {
  if (!a.has_items() && !b.has_items()) return apply(a, b);
  if (a.has_items() && b.has_items() && a.items.size() != b.items.size())
    throw StatementFault("two lists differ in length");
  std::vector<Term> results((a.has_items() ? a : b).items.size());
  for (size_t i = 0; i < results.size(); ++i)
    results[i] =
        item_by_item(a.has_items() ? a.items[i] : a, b.has_items() ? b.items[i] : b, apply);
  return Term::of(std::move(results));
}

// The place that a perhaps negative `index` means among `count`. Throws Misdraw if there is none.
size_t place_among(const Term& index, size_t count);

// Adds its tensors to `call`.
Value as_value(const Term& term, Case& call);

}  // namespace opdiff
