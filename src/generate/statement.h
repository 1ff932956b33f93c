// The language in which a record says what is legal: docs/operators.md, "Legal calls".
#pragma once

#include <map>
#include <string>
#include <vector>

#include "generate/description.h"
#include "generate/dtype_classes.h"
#include "generate/term.h"

namespace opdiff {

struct Formula {
  enum Kind : uint8_t {
    constant,
    name,
    dtypes,
    list,
    tuple,
    spread,         // *a
    comprehension,  // [a for word in b]
    subscript,      // a[b, ...]
    span,           // a:b, within a subscript
    call,
    broadcast,  // ~a
    negation,   // not a
    binary,     // word is the operator
    range,
    choice,
    conditional  // a if b else c
  };

  Kind kind = constant;
  std::string word;
  std::vector<Formula> parts;
  Term value;
  DTypeSet set = 0;
  uint64_t site = 0;  // tells its choices from all others; given by `complete_forms`
};

struct Clause {
  Formula formula;
  bool always = false;  // name!:
};

// One way to call an API.
struct CallForm {
  std::map<std::string, Clause> clauses;
  std::vector<Formula> conditions;
  std::optional<ApiSignature> takes;
  bool nonempty = false;
};

// These throw ParseError.
std::vector<CallForm> parse_statement(std::string_view text);
Formula parse_formula(std::string_view text);

template <class F, class Visit>
void for_each_formula(F& formula, const Visit& visit) {
  visit(formula);
  for (auto& part : formula.parts) for_each_formula(part, visit);
}

}  // namespace opdiff
