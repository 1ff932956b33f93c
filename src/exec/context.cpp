#include "exec/context.h"

#include <fmt/format.h>

#include <algorithm>

namespace opdiff {

Context Context::with_call(const Case& other, std::vector<Input> other_inputs) const {
  return with_operation(operation, other, std::move(other_inputs));
}

Context Context::with_operation(Operation& other, const Case& other_call,
                                std::vector<Input> other_inputs) const {
  // With a field more, this does not compile, so none is dropped unseen.
  const auto& [its_settings, its_host, its_operation, its_call, its_key, its_inputs, arguments,
               bytes, first, its_standard, its_observer, its_rules, edit, its_environment,
               its_wanted, its_catalogue, its_unreferenced, its_oracle, declined, patterns,
               shapes] = *this;
  return {its_settings,
          its_host,
          other,
          other_call,
          its_key,
          std::move(other_inputs),
          arguments,
          bytes,
          first,
          its_standard,
          its_observer,
          its_rules,
          edit,
          its_environment,
          its_wanted,
          its_catalogue,
          its_unreferenced,
          its_oracle,
          /*oracles_declined=*/0,
          patterns,
          shapes};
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
  return !settings.forward_only && has_autograd(spec.dtype) && !spec.stop_gradient;
}

bool Context::wants_gradient(size_t input) const {
  if (!wanted.empty()) return wanted[input];
  return may_have_gradient(input) && parameter(input).no_gradient.empty();
}

std::vector<bool> Context::wanted_gradients() const {
  std::vector<bool> flags(inputs.size());
  for (size_t i = 0; i < flags.size(); ++i) flags[i] = wants_gradient(i);
  return flags;
}

bool Context::on_cpu() const {
  if (settings.device == "cpu") return true;
  if (!call.tensors.empty()) {
    return std::ranges::all_of(call.tensors, [](const TensorSpec& x) { return x.place == "cpu"; });
  }
  return std::ranges::any_of(call.arguments, [](const Argument& argument) {
    const auto* place = argument.value.as<Place>();
    const auto* name = place != nullptr ? &place->name : argument.value.as<std::string>();
    return name != nullptr && *name == "cpu";
  });
}

}  // namespace opdiff
