// The values at which kernels go wrong.
#pragma once

#include <complex>
#include <vector>

#include "inputs/recipe.h"

namespace opdiff {

struct SpecialValues {
  std::vector<std::complex<double>> values;  // the most telling first, and no two alike
  size_t core = 0;                           // so many are worth crossing with another operand's
};

// With the ends of the recipe's range and their neighbours outside it. `tame` keeps only what no
// operator may refuse: finite values, inside a range that a record has chosen.
SpecialValues special_values(DType dtype, const Recipe& recipe, bool tame);

bool is_default(const Recipe& recipe, DType dtype);

}  // namespace opdiff
