// A case's call on flat operands of any length and any values.
#pragma once

#include <map>

#include "exec/trial.h"
#include "sweep/flat.h"
#include "sweep/measurement.h"
#include "ulp/exact_function.h"

namespace opdiff {

// A multiple of every vector's lanes, and of what a block of a GPU's threads takes.
inline constexpr int64_t kBodyMultiple = 1024;
// The elements that no vector of 4 or more lanes covers.
inline constexpr int64_t kTailLength = 3;
// With its results it stays in the second-level cache.
inline constexpr int64_t kSweepBlock = 1 << 16;

// The result, and then each operand's gradient for an output gradient of 1. All are contiguous, and
// those that are not measured are empty.
using SweptResults = std::vector<std::optional<Tensor>>;

class SweptCall {
 public:
  // Tries the call on typical values. Throws Concluded if not even forward can be measured.
  explicit SweptCall(const Context& context);
  SweptCall(const SweptCall&) = delete;

  // The operands stay as they are. Throws Concluded.
  SweptResults run(std::span<const Tensor> operands);
  // The case with these values, and an output gradient of 1.
  Context with_values(std::span<const Tensor> operands);
  const Context& typical() { return sized(kTypicalLength).context; }

  const ExactFunction& exact() const { return exact_; }
  std::vector<DType> dtypes() const;
  bool has_gradients() const;
  // Why some gradient is not measured. It passes if there is none by design.
  const std::optional<Outcome>& gradient_gap() const { return gradient_gap_; }

  // Inputs are lists of numbers, two for a complex operand.
  std::vector<Tensor> operands_at(std::span<const std::vector<double>> inputs) const;
  // "x = 1.5, y = 2".
  std::string text_of(const std::vector<double>& input) const;
  void blame_input(Outcome& outcome, Placing placing, Stage stage,
                   const std::vector<double>& input) const;

 private:
  static constexpr int64_t kTypicalLength = 64;

  struct Sized {
    Sized(const Context& whole, int64_t length);

    Case call;
    Context context;
  };

  Sized& sized(int64_t length);
  void require_element_wise();
  void choose_gradients();
  Trial attempt(std::span<const Tensor> operands);
  Outcome explain_refusal(std::span<const Tensor> operands, const Trial& refused_trial);

  Context context_;
  ExactFunction exact_;
  DType result_dtype_ = DType::float32;
  std::optional<Outcome> gradient_gap_;
  std::map<int64_t, Sized> sized_;
};

}  // namespace opdiff
