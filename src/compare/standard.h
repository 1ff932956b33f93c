// When two tensors of the same shape and dtype count as equal. docs/comparison.md gives the
// formulas and their reasons.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "compare/errors.h"

namespace opdiff {

struct Standard {
  // Those after `bitwise` are TTK's: see ttk_standards.h.
  enum Rule : uint8_t {
    adaptive,
    tolerance,
    bitwise,
    mix_tolerance,
    stat_rel_err,
    isclose,
    cosine,
    binary_equal,
    requant,
    quant,
    cross_check
  };

  Rule rule = adaptive;
  double atol = 0;  // for `tolerance`
  double rtol = 0;
};

// By Standard::Rule.
inline constexpr std::array<std::string_view, 11> kRuleNames = {
    "default", "tolerance",    "bitwise", "mix_tolerance", "stat_rel_err", "isclose",
    "cosine",  "binary_equal", "requant", "quant",         "cross_check"};
constexpr const auto& names_of(Standard::Rule) { return kRuleNames; }

// R of the default standard: the relative error that a dtype's kernels may have.
double relative_tolerance(DType dtype);

// `tiny` of the default standard: an error that is too small to count.
double negligible(DType dtype);

// The relative shake of the inputs that rounding amounts to, in a sum of so many terms.
double rounding_shake(DType dtype, double terms);

// What the default standard may ask of the reference when the plain comparison fails. Each
// answer costs further runs of it, and either may be missing.
struct ReferenceQueries {
  // The result on the same inputs in float64.
  std::function<std::optional<Tensor>()> exact;
  // Per element, how far that result moves when every input is shaken by a relative 1.
  std::function<std::optional<Tensor>()> sensitivity;
  // Where the expected result is itself in float64: the results with the inputs moved by a few
  // roundings, and per element its own rounding error in units of epsilon.
  std::function<std::vector<Tensor>()> nearby;
  std::function<std::optional<Tensor>()> noise;
  // There too, for 16 bits and at edge values for 32: its errors when each of its steps is rounded
  // to the dtype.
  std::function<std::optional<Tensor>()> step_errors;
  // As `noise`, but of whatever gave `exact`.
  std::function<std::optional<Tensor>()> own_noise;
  // About how many terms are summed into one element.
  double terms = 1;
  // The least precise dtype that the computation passes through.
  DType coarsest = DType::float64;
  // The gradient of a sample of the outputs, which is zero wherever the sample does not reach.
  bool of_sample = false;
};

// The dtype whose precision a result in `stored` can be expected to have.
DType computed_in(DType stored, const ReferenceQueries& queries);

// Whether a result in float64 is zero but for its own rounding.
bool is_all_noise(const Tensor& exact, const ReferenceQueries& queries);

struct Disagreement {
  Errors errors;
  bool within_float32 = false;  // a float64 result that would pass as float32
  bool only_relative = false;   // the errors are tiny, but not beside the results
};

std::optional<Disagreement> judge(const Tensor& actual, const Tensor& expected,
                                  const Standard& standard, const ReferenceQueries& queries = {});

}  // namespace opdiff
