#include "ulp/meter.h"

#include <algorithm>

#include "tensor/access.h"
#include "ulp/chunk_screen.h"

namespace opdiff {
namespace screening {
namespace {

constexpr std::array kProbes = {0.3,  -0.3,  0.75, -0.75, 1.0, -1.0, 1.25, -1.25, 2.5,  -2.5, 0.0,
                                7.25, -7.25, 0.01, -0.01, 0.5, -0.5, 3.0,  -3.0,  22.0, -22.0};

// The reference's formula, if it has one and the two agree on some ordinary inputs.
std::optional<Formula> confirmed_formula(const ExactAsker& asker) {
  const std::vector<DType>& dtypes = asker.dtypes();
  const auto is_narrow = [](DType dtype) { return !is_complex(dtype) && size_of(dtype) <= 4; };
  if (!std::ranges::all_of(dtypes, is_narrow)) return {};
  std::vector<ExactQuestion> questions(kProbes.size());
  std::vector<std::vector<Interval>> operands(dtypes.size());
  for (size_t k = 0; k < dtypes.size(); ++k) {
    for (size_t i = 0; i < kProbes.size(); ++i) {
      const double x = round_to(dtypes[k], kProbes[(i + 5 * k) % kProbes.size()]);
      questions[i].at[k] = x;
      operands[k].push_back({x, x});
    }
  }
  Json trace;
  std::vector<ExactNumber> values;
  try {
    values = asker.answers(questions, &trace);
  } catch (const Refusal&) {
    // It may still serve the inputs that are swept.
    return {};
  }
  std::optional<Formula> formula = formula_from(trace);
  const auto holds = [](Interval bounds, const ExactNumber& value) {
    const auto x = static_cast<double>(value[0]);
    if (bounds.is_nan()) return std::isnan(x);
    return bounds.is_unknown() || (bounds.low <= x && x <= bounds.high);
  };
  if (!formula ||
      !std::ranges::equal(IntervalEvaluator(*formula).evaluate(operands), values, holds)) {
    return {};
  }
  return formula;
}

}  // namespace
}  // namespace screening

struct UlpMeter::State {
  State(ExactFunction function, std::vector<DType> dtypes)
      : asker(std::move(function), std::move(dtypes)),
        formula(screening::confirmed_formula(asker)) {}

  void add(std::span<const Tensor> operands, int operand, const Tensor& results,
           std::span<double> errors) {
    screening::Encloser* encloser = nullptr;
    if (formula && !is_complex(results.dtype) && size_of(results.dtype) <= 4) {
      if (!enclosers.contains(operand)) {
        enclosers.try_emplace(operand, operand < 0 ? *formula : derivative(*formula, operand));
      }
      encloser = &enclosers.at(operand);
    }
    screen_results({operands, results, errors, operand, operand < 0 ? forward : backward, encloser},
                   scratch);
  }

  screening::ExactAsker asker;
  std::optional<screening::Formula> formula;
  std::map<int, screening::Encloser> enclosers;
  screening::UlpLedger forward{asker};
  screening::UlpLedger backward{asker};
  screening::ChunkScratch scratch;
};

UlpMeter::UlpMeter(ExactFunction function, std::vector<DType> dtypes)
    : state_(std::make_unique<State>(std::move(function), std::move(dtypes))) {}

UlpMeter::~UlpMeter() = default;

void UlpMeter::add_values(std::span<const Tensor> operands, const Tensor& results,
                          std::span<double> errors) {
  state_->add(operands, -1, results, errors);
}

void UlpMeter::add_gradients(std::span<const Tensor> operands, int operand, const Tensor& gradients,
                             std::span<double> errors) {
  state_->add(operands, operand, gradients, errors);
}

UlpTally UlpMeter::take_forward() { return state_->forward.take(); }

UlpTally UlpMeter::take_backward() { return state_->backward.take(); }

bool UlpMeter::is_screened() const { return state_->formula.has_value(); }

}  // namespace opdiff
