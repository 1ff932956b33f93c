#include "ulp/asking.h"

#include <algorithm>
#include <cmath>

#include "tensor/access.h"

namespace opdiff::screening {

using exact::Quad;
namespace quad = exact::quad;

ExactAsker::ExactAsker(ExactFunction function, std::vector<DType> dtypes)
    : function_(std::move(function)), dtypes_(std::move(dtypes)) {
  for (const DType dtype : dtypes_) {
    first_parts_.push_back(part_dtypes_.size());
    part_dtypes_.insert(part_dtypes_.end(), parts_of(dtype), info(dtype).part);
  }
  if (dtypes_.empty() || part_dtypes_.size() > kMostOperandParts) {
    throw Refusal(Refusal::not_applicable, "the operands must have from 1 to 8 real parts");
  }
}

std::vector<ExactNumber> ExactAsker::answers(std::span<const ExactQuestion> questions,
                                             Json* trace) const {
  if (questions.empty()) return {};
  std::vector<Tensor> operands;
  for (size_t k = 0; k < dtypes_.size(); ++k) {
    std::vector<double> numbers;
    for (const ExactQuestion& question : questions) {
      const double* first = &question.at[first_parts_[k]];
      numbers.insert(numbers.end(), first, first + parts_of(dtypes_[k]));
    }
    operands.push_back(from_numbers(widened(dtypes_[k]), {std::ssize(questions)}, numbers));
  }
  ExactAnswer answer = function_(operands, questions[0].operand >= 0);
  if (trace != nullptr) *trace = std::move(answer.trace);

  const auto number_at = [](const std::vector<Quad>& numbers, int parts, size_t i) {
    return ExactNumber{numbers.at(i * parts), parts == 2 ? numbers.at(i * 2 + 1) : 0};
  };
  const auto is_finite = [](ExactNumber x) { return quad::isfinite(x[0]) && quad::isfinite(x[1]); };
  std::vector<ExactNumber> numbers;
  for (size_t i = 0; i < questions.size(); ++i) {
    const ExactNumber value = number_at(answer.values, answer.parts, i);
    const int k = questions[i].operand;
    const ExactNumber asked = k < 0 ? value : number_at(answer.slopes[k], parts_of(dtypes_[k]), i);
    const bool stands = k < 0 || (is_finite(value) && is_finite(asked));
    numbers.push_back(stands ? asked : ExactNumber{exact::kNan, 0});
  }
  return numbers;
}

std::vector<Quad> ExactAsker::jumps(std::span<const ExactQuestion> questions,
                                    std::span<const ExactNumber> slopes) const {
  // On each side, the next double and one further out. A smooth slope changes more between those.
  std::vector<ExactQuestion> beside;
  for (const ExactQuestion& question : questions) {
    for (const double side : {-HUGE_VAL, HUGE_VAL}) {
      for (const double steps : {1, 256}) {
        double& x = beside.emplace_back(question).at[first_parts_[question.operand]];
        x += steps * (std::nextafter(x, side) - x);
      }
    }
  }
  const std::vector<ExactNumber> found = answers(beside);
  std::vector<Quad> jumps(questions.size());
  for (size_t i = 0; i < found.size(); i += 2) {
    const Quad near = found[i][0], jump = quad::fabs(near - slopes[i / 4][0]);
    Quad& largest = jumps[i / 4];
    if (jump > 1024 * quad::fabs(found[i + 1][0] - near)) largest = std::max(largest, jump);
  }
  return jumps;
}

}  // namespace opdiff::screening
