#include "check/context.h"

#include <fmt/format.h>

namespace opdiff {

std::string Context::input_name(size_t input) const {
  const std::string& name = parameter(input).name;
  size_t position = 0;
  size_t namesakes = 0;
  for (size_t other = 0; other < argument_of.size(); ++other) {
    if (parameter(other).name != name) continue;
    ++namesakes;
    position += other < input;
  }
  return namesakes == 1 ? name : fmt::format("{}[{}]", name, position);
}

bool Context::wants_gradient(size_t input) const {
  const TensorSpec& spec = call.tensors[input];
  return has_autograd(spec.dtype) && !spec.stop_gradient && parameter(input).no_gradient.empty();
}

}  // namespace opdiff
