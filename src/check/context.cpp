#include "check/context.h"

#include <fmt/format.h>

namespace opdiff {

Context Context::with_call(const Case& other, std::vector<Input> other_inputs) const {
  return {settings,
          host,
          operation,
          other,
          key,
          std::move(other_inputs),
          argument_of,
          predicted_bytes,
          reference_first,
          standard,
          witness,
          referee,
          edit_gradient,
          environment,
          frozen,
          catalogue};
}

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

bool Context::may_have_gradient(size_t input) const {
  const TensorSpec& spec = call.tensors[input];
  for (const std::string& name : settings.forward_only_names) {
    if (call.api.ends_with('.' + name)) return false;
  }
  return !settings.forward_only && has_autograd(spec.dtype) && !spec.stop_gradient &&
         (frozen.empty() || !frozen[input]);
}

bool Context::wants_gradient(size_t input) const {
  return may_have_gradient(input) && parameter(input).no_gradient.empty();
}

}  // namespace opdiff
