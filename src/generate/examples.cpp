#include "generate/examples.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <span>

#include "base/text.h"
#include "case/parser.h"
#include "case/printer.h"
#include "generate/defaults.h"

namespace opdiff {
namespace {

std::string class_of(DType dtype) {
  constexpr std::array kClasses = {"Bool", "Int", "Float", "Complex"};
  return size_of(dtype) == 1 && is_inexact(dtype)
             ? std::string(info(dtype).name)
             : kClasses[static_cast<int>(info(dtype).category)];
}

// Writes an example's arguments as formulas.
class ExampleWriter {
 public:
  ExampleWriter(const ApiDescription& api, const ApiExample& example, const Case& call)
      : api_(api), example_(example), call_(call) {
    for (const TensorSpec& tensor : call.tensors) {
      extents_.insert(tensor.shape.begin(), tensor.shape.end());
      is_plain_ &= tensor.shape == Shape{3, 5};
    }
    for (const int64_t extent : example.fixed_extents) extents_.erase(extent);
    is_plain_ &= example.fixed_extents.empty();
    const auto inexact = std::ranges::find_if(
        call.tensors, [](const TensorSpec& tensor) { return is_inexact(tensor.dtype); });
    if (!call.tensors.empty())
      main_ = (inexact == call.tensors.end() ? call.tensors[0] : *inexact).dtype;
  }

  // An integer may divide an extent or bound it. One that equals an extent may do so by chance, or
  // be tied to it, so both stay. The length of a tensor of sizes or axes may be a rank.
  void notice(const Value& argument, const ApiParameter& parameter) {
    for_each_value(argument, [&](const Value& value) {
      const auto* tensor = value.as<TensorRef>();
      if (tensor && (parameter.role == "size" || parameter.role == "axis")) {
        for (const int64_t extent : call_.tensors[tensor->index].shape) extents_.erase(extent);
      } else if (value.as<int64_t>() && !is_axis(parameter)) {
        scales_ = true;
        extents_.erase(*value.as<int64_t>());
      }
    });
  }

  std::string text(const Value& value, const ApiParameter& parameter) const {
    if (const auto* tensor = value.as<TensorRef>())
      return tensor_text(call_.tensors[tensor->index], parameter);
    if (const auto* whole = value.as<int64_t>()) return std::to_string(*whole);
    if (const auto* sequence = value.as<Sequence>()) {
      std::string items;
      for (const Value& item : sequence->items) items += text(item, parameter) + ",";
      constexpr std::array kForms = {"[{}]", "({})", "slice({})"};
      return fmt::format(fmt::runtime(kForms[sequence->kind]), items);
    }
    const std::string printed = print_value(value, call_);
    const auto* real = value.as<double>();
    const bool is_literal = value.as<None>() || value.as<bool>() ||
                            (real && std::isfinite(*real)) ||
                            (value.as<std::string>() && !contains(printed, "\\"));
    return is_literal ? printed : "verbatim('" + printed + "')";
  }

  void add_variables(CallForm& form) const {
    add_clause(form, "T", usual_dtypes(api_, class_of(main_)));
    for (const int64_t extent : extents_) {
      if (!is_plain() && extent > 1)
        add_clause(form, extent_text(extent),
                   scales_ ? fmt::format("{} * size(1)", extent) : "size()");
    }
  }

  bool is_plain() const { return example_.is_elementwise || (is_plain_ && !scales_); }

 private:
  std::string extent_text(int64_t extent) const {
    return fmt::format("{}{}", extent > 1 && extents_.contains(extent) ? "Extent" : "", extent);
  }

  std::string tensor_text(const TensorSpec& tensor, const ApiParameter& parameter) const {
    const bool is_data = parameter.role.empty() || parameter.role == "value";
    std::string text(
        tensor.dtype == main_ && (is_data || is_inexact(main_)) ? "T" : info(tensor.dtype).name);
    std::vector<std::string> extents;
    extents.reserve(tensor.shape.size());
    for (const int64_t extent : tensor.shape) extents.push_back(extent_text(extent));
    text += is_plain() ? any_tensor(api_) : fmt::format("[{}]", fmt::join(extents, ","));
    if (tensor.range)
      text = fmt::format("within({},{},{})", text, (*tensor.range)[0], (*tensor.range)[1]);
    return tensor.stop_gradient ? "frozen(" + text + ")" : text;
  }

  const ApiDescription& api_;
  const ApiExample& example_;
  const Case& call_;
  std::set<int64_t> extents_;  // those that may vary
  DType main_ = DType::float32;
  bool is_plain_ = true;
  bool scales_ = false;
};

bool may_hold(const ApiParameter& parameter, const Value& value) {
  if (parameter.types.empty() || accepts(parameter, "?")) return true;
  if (value.as<None>()) return accepts(parameter, "None") || parameter.usual_value == "None";
  if (value.as<TensorRef>()) return accepts(parameter, "Tensor") || !parameter.role.empty();
  return std::ranges::any_of(parameter.types, [&](const std::string& type) {
    return value.as<Sequence>() ? type[0] == '[' : type != "Tensor" && type != "None";
  });
}

// The argument of each parameter, or nothing if they do not fit.
std::optional<std::map<size_t, Value>> bound_arguments(std::span<const Argument> arguments,
                                                       const ApiSignature& signature) {
  std::map<size_t, Value> bound;
  size_t next = 0;
  for (const auto& [keyword, value] : arguments) {
    const size_t place =
        keyword.empty()
            ? next
            : std::ranges::find(signature, keyword, &ApiParameter::name) - signature.begin();
    if (place == signature.size()) return std::nullopt;
    const ApiParameter& parameter = signature[place];
    if (parameter.kind == ApiParameter::variadic) {
      Value& all = bound.try_emplace(place, Value{Sequence{Sequence::list}}).first->second;
      all.as<Sequence>()->items.push_back(value);
      continue;
    }
    if (!may_hold(parameter, value)) return std::nullopt;
    if (keyword.empty() && parameter.kind == ApiParameter::keyword_only) return std::nullopt;
    bound[place] = value;
    next += keyword.empty();
  }
  for (size_t place = 0; place < signature.size(); ++place) {
    if (!signature[place].optional && !bound.contains(place)) return std::nullopt;
  }
  return bound;
}

}  // namespace

bool add_example(const ApiDescription& api, const ApiExample& example,
                 const ApiSignature& signature, CallForm& form) {
  const Case call = parse_case(example.line);
  const auto bound =
      bound_arguments(std::span(call.arguments).subspan(api.label.empty() ? 0 : 1), signature);
  if (!bound) return false;
  ExampleWriter writer(api, example, call);
  for (const auto& [place, value] : *bound) {
    if (!form.clauses.contains(signature[place].name)) writer.notice(value, signature[place]);
  }
  // The shapes of several tensors may depend on an axis or a flag.
  const bool has_ties = !writer.is_plain() && call.tensors.size() > 1;
  for (size_t place = 0; place < signature.size(); ++place) {
    const ApiParameter& parameter = signature[place];
    const auto argument = bound->find(place);
    const Value* value = argument == bound->end() ? nullptr : &argument->second;
    const std::string setting = value && value->as<bool>() ? "Flag" : setting_text(parameter);
    const bool is_fixed_flag =
        setting == "Flag" &&
        (example.was_probed ? std::ranges::count(example.fixed_flags, parameter.name) > 0
                            : has_ties);
    const bool is_fixed_axis = is_axis(parameter) && !writer.is_plain() &&
                               (has_ties || value || !example.fixed_extents.empty());
    if (is_fixed_flag || is_fixed_axis) {
      add_clause(form, parameter.name, value ? writer.text(*value, parameter) : "absent", true);
    } else if (value && !is_axis(parameter)) {
      const bool is_setting = value->as<double>() || value->as<std::string>() || value->as<bool>();
      add_clause(form, parameter.name,
                 is_setting && !setting.empty() ? setting : writer.text(*value, parameter),
                 !is_setting && !writer.is_plain());
      // An index needs something to point at.
      form.nonempty |= parameter.role == "index";
    }
  }
  writer.add_variables(form);
  return true;
}

}  // namespace opdiff
