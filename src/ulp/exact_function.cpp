#include "ulp/exact_function.h"

#include <cstring>

namespace opdiff {

ExactFunction exact_function(Operation& operation, const Case& call) {
  return [&operation, call = call](std::span<const Tensor> operands, bool slopes) mutable {
    const int64_t count = operands[0].size();
    Launch launch{{operands.begin(), operands.end()}};
    for (TensorSpec& spec : call.tensors) {
      spec = {spec.dtype, {count}};
      launch.needs_gradient.push_back(slopes && is_inexact(spec.dtype));
    }
    const auto run = operation.backend("exact_elements").forward(call, launch);
    // The last output has the numbers in binary128.
    const Tensor &result = run->outputs.front().values, &numbers = run->outputs.back().values;
    if (!is_inexact(result.dtype) || result.size() != count) {
      throw Refusal(Refusal::no_reference, "the result is not a float for each element");
    }
    const std::byte* next = numbers.data;
    const auto take = [&](int64_t length) {
      std::vector<exact::Quad> taken(length);
      if (length > 0) std::memcpy(taken.data(), next, length * sizeof(exact::Quad));
      next += length * sizeof(exact::Quad);
      return taken;
    };
    ExactAnswer answer{parts_of(result.dtype), take(count * parts_of(result.dtype))};
    for (size_t i = 0; i < operands.size(); ++i) {
      answer.slopes.push_back(
          take(launch.needs_gradient[i] ? count * parts_of(operands[i].dtype) : 0));
    }
    answer.trace = parse_json(run->note);
    return answer;
  };
}

}  // namespace opdiff
