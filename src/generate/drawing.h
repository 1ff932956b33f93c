// One attempt at a line: evaluates a form's clauses, each when it is first needed.
#pragma once

#include "generate/forms.h"
#include "generate/sizer.h"

namespace opdiff {

class Drawing {
 public:
  // `dtypes` are the framework's; for `focus`, see Sizer.
  Drawing(const CompleteForm& form, Chooser& source, DTypeSet dtypes, int64_t focus);

  // These throw Misdraw or StatementFault.
  void add_arguments(Case& call);
  Term evaluate(const Formula& formula);
  // Those from `first` on, with each *a spread out.
  std::vector<Term> evaluate_parts(const Formula& formula, size_t first = 0);
  Term between(uint64_t site, const Term& low, const Term& high);

  Chooser& chooser;
  Sizer sizer;

 private:
  struct Variable {
    std::optional<Term> value;  // nothing while it is being drawn
    bool given = true;
  };

  const Variable& variable(const std::string& name);
  Term binary(const Formula& formula);
  Term subscript(const Formula& formula);
  Term comprehension(const Formula& formula);
  Term some_dtype(const Formula& formula);

  const CompleteForm& form_;
  DTypeSet dtypes_;
  std::map<std::string_view, Variable> variables_;
  std::vector<std::pair<std::string_view, Term>> items_;  // of the comprehensions under way
  bool in_receiver_ = false;
  int steps_ = 0;
};

}  // namespace opdiff
