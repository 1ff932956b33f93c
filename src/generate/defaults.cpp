#include "generate/defaults.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/text.h"
#include "case/parser.h"
#include "case/printer.h"

namespace opdiff {
namespace {

// Where a result is kept, and what shapes depend on.
const std::set<std::string_view> kLeftAlone = {
    "name",          "out",           "device",       "place",    "pin_memory", "layout",
    "requires_grad", "stop_gradient", "non_blocking", "blocking", "generator",  "sparse",
    "sparse_grad",   "data_format",   "data_layout",  "inplace",  "reduce",     "size_average"};

const std::map<std::string_view, std::string_view> kUsualValues = {
    {"eps", "1e-5 | 1e-3 | 0.01"},
    {"epsilon", "1e-5 | 1e-3 | 0.01"},
    {"reduction", "'mean' | 'sum' | 'none'"},
    {"margin", "0.0..1.0"},
    {"negative_slope", "0.0..0.5"},
    {"momentum", "0.1..0.9"},
};

bool accepts(const ApiParameter& parameter, std::string_view type) {
  return std::ranges::count(parameter.types, type) > 0;
}

void add_clause(CallForm& form, const std::string& name, std::string_view text,
                bool always = false) {
  if (!form.clauses.contains(name)) form.clauses[name] = {parse_formula(text), always};
}

std::string class_of(DType dtype) {
  constexpr std::array kClasses = {"Bool", "Int", "Float", "Complex"};
  return size_of(dtype) == 1 && is_inexact(dtype)
             ? std::string(info(dtype).name)
             : kClasses[static_cast<int>(info(dtype).category)];
}

std::string usual_dtypes(const ApiDescription& api, const std::string& otherwise) {
  if (api.documented.empty()) return otherwise;
  std::vector<std::string> names = api.documented;
  if (std::ranges::count(names, "float32") > 0) {
    // Many operators turn integers into floats, which they cannot do in place.
    std::erase_if(names, [&](const std::string& name) {
      return api.in_place && (dtype_class(name).value_or(0) & (kInts | kBools)) != 0;
    });
    names.emplace_back("Float");
  }
  return fmt::format("{}", fmt::join(names, "|"));
}

std::string any_tensor(const ApiDescription& api) { return api.broadcasts ? "[~...]" : "[...]"; }

// Writes an example's arguments as formulas.
class ExampleWriter {
 public:
  ExampleWriter(const ApiDescription& api, const Case& call) : api_(api), call_(call) {
    for (const TensorSpec& tensor : call.tensors) {
      extents_.insert(tensor.shape.begin(), tensor.shape.end());
      is_plain_ &= tensor.shape == Shape{3, 5};
    }
    const auto inexact = std::ranges::find_if(
        call.tensors, [](const TensorSpec& tensor) { return is_inexact(tensor.dtype); });
    if (!call.tensors.empty())
      main_ = (inexact == call.tensors.end() ? call.tensors[0] : *inexact).dtype;
  }

  // An integer that is no axis may divide an extent, or bound it.
  void notice_integers(const Value& argument) {
    for_each_value(argument,
                   [&](const Value& value) { scales_ |= value.as<int64_t>() != nullptr; });
  }

  std::string text(const Value& value, const ApiParameter& parameter) const {
    if (const auto* tensor = value.as<TensorRef>())
      return tensor_text(call_.tensors[tensor->index], parameter);
    if (const auto* whole = value.as<int64_t>())
      return is_axis(parameter) || is_plain() ? std::to_string(*whole) : extent_text(*whole);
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

  bool is_plain() const { return api_.is_elementwise || (is_plain_ && !scales_); }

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
    // The length of a tensor of sizes or axes is a rank.
    const bool keeps_length = parameter.role == "size" || parameter.role == "axis";
    for (const int64_t extent : tensor.shape)
      extents.push_back(keeps_length ? std::to_string(extent) : extent_text(extent));
    text += is_plain() ? any_tensor(api_) : fmt::format("[{}]", fmt::join(extents, ","));
    if (tensor.range)
      text = fmt::format("within({},{},{})", text, (*tensor.range)[0], (*tensor.range)[1]);
    return tensor.stop_gradient ? "frozen(" + text + ")" : text;
  }

  const ApiDescription& api_;
  const Case& call_;
  std::set<int64_t> extents_;
  DType main_ = DType::float32;
  bool is_plain_ = true;
  bool scales_ = false;
};

bool may_hold(const ApiParameter& parameter, const Value& value) {
  if (parameter.types.empty() || accepts(parameter, "?") || value.as<None>()) return true;
  const bool only_tensors = parameter.types == std::vector<std::string>{"Tensor"};
  if (value.as<TensorRef>()) return accepts(parameter, "Tensor") || !parameter.role.empty();
  return !only_tensors;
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

std::string axis_text(const ApiParameter& parameter) {
  const std::string rank = parameter.values.empty() ? "First" : parameter.values;
  if (!accepts(parameter, "[int")) return fmt::format("axis({})", rank);
  return fmt::format(fmt::runtime(accepts(parameter, "int") ? "axis({0}) | axes({0})" : "axes({})"),
                     rank);
}

// For a parameter that is no tensor. Empty if nothing is known.
std::string setting_text(const ApiParameter& parameter) {
  if (kLeftAlone.contains(parameter.name) || parameter.role == "unread") return {};
  if (!parameter.choices.empty()) return fmt::format("{}", fmt::join(parameter.choices, "|"));
  if (parameter.usual_value == "True" || parameter.usual_value == "False") return "Flag";
  if (!parameter.types.empty() && parameter.types[0] == "bool") return "Flag";
  const bool wants_list = accepts(parameter, "[int") && !accepts(parameter, "int");
  const bool only_tensors = (accepts(parameter, "Tensor") || parameter.role == "value") &&
                            !accepts(parameter, "int") && !accepts(parameter, "float") &&
                            !accepts(parameter, "number");
  if (wants_list || only_tensors) return {};
  if (!parameter.values.empty() && !is_axis(parameter)) return parameter.values;
  // ATen's own operators number their reductions.
  if (accepts(parameter, "int") && !accepts(parameter, "float")) return {};
  const auto usual = kUsualValues.find(parameter.name);
  return usual == kUsualValues.end() ? "" : std::string(usual->second);
}

std::string required_text(const ApiDescription& api, const ApiParameter& parameter, bool is_first) {
  const bool takes_number = accepts(parameter, "number") || accepts(parameter, "float");
  const std::string number = parameter.values.empty() ? "number(T)" : parameter.values;
  const std::string tensor = (parameter.role == "index" ? "I" : "T") + any_tensor(api);
  if (accepts(parameter, "Tensor") && takes_number && !is_first)
    return fmt::format("{0} | {0} | {1}", tensor, number);
  if (accepts(parameter, "Tensor")) return tensor;
  if (accepts(parameter, "[Tensor") || parameter.kind == ApiParameter::variadic)
    return "many(" + tensor + ", 1..3)";
  if (std::string setting = setting_text(parameter); !setting.empty()) return setting;
  if (accepts(parameter, "number")) return number;
  if (accepts(parameter, "float")) return "0.25..2.0";
  if (accepts(parameter, "dtype")) return "T";
  const bool untyped = parameter.types.empty() || parameter.types[0] == "?";
  return untyped ? tensor : "";
}

}  // namespace

bool is_axis(const ApiParameter& parameter) {
  return parameter.role == "axis" ||
         (parameter.role.empty() && (parameter.name == "axis" || parameter.name == "dim"));
}

bool add_example(const ApiDescription& api, const std::string& example,
                 const ApiSignature& signature, CallForm& form) {
  const Case call = parse_case(example);
  const auto bound =
      bound_arguments(std::span(call.arguments).subspan(api.label.empty() ? 0 : 1), signature);
  if (!bound) return false;
  ExampleWriter writer(api, call);
  for (const auto& [place, value] : *bound) {
    if (!is_axis(signature[place]) && !form.clauses.contains(signature[place].name))
      writer.notice_integers(value);
  }
  for (const auto& [place, value] : *bound) {
    const ApiParameter& parameter = signature[place];
    // An index needs something to point at.
    form.nonempty |= parameter.role == "index";
    std::string text = writer.text(value, parameter);
    const bool is_scalar = value.as<double>() || value.as<std::string>() || value.as<bool>();
    // With one shape for all, any axis will do. Otherwise the shapes may depend on it.
    if (writer.is_plain() && is_axis(parameter)) continue;
    if (value.as<bool>() && writer.is_plain()) text = "Flag";
    if (const std::string setting = setting_text(parameter); is_scalar && !setting.empty())
      text = setting;
    add_clause(form, parameter.name, text, !is_scalar && !writer.is_plain());
  }
  // Shapes that follow the example may depend on an axis that it leaves out.
  for (const ApiParameter& parameter : signature) {
    if (is_axis(parameter) && !writer.is_plain() && call.tensors.size() > 1)
      add_clause(form, parameter.name, "absent");
  }
  writer.add_variables(form);
  return true;
}

bool add_defaults(const ApiDescription& api, const ApiSignature& signature, CallForm& form) {
  std::vector<const ApiParameter*> axes;
  for (const ApiParameter& parameter : signature) {
    if (form.clauses.contains(parameter.name)) continue;
    if (is_axis(parameter) && &parameter != &signature.front()) {
      axes.push_back(&parameter);
      continue;
    }
    const bool is_required = !parameter.optional || parameter.kind == ApiParameter::variadic;
    const std::string text = is_required
                                 ? required_text(api, parameter, &parameter == &signature.front())
                                 : setting_text(parameter);
    if (text.empty() && is_required) return false;
    add_clause(form, parameter.name, text.empty() ? "absent" : text);
    form.nonempty |= is_required && parameter.role == "index";
  }
  if (!axes.empty()) add_clause(form, "First", signature.front().name);
  if (axes.size() == 1) add_clause(form, axes[0]->name, axis_text(*axes[0]));
  if (axes.size() > 1) {
    add_clause(form, "Distinct", fmt::format("axes(First, {})", axes.size()));
    for (size_t i = 0; i < axes.size(); ++i)
      add_clause(form, axes[i]->name, fmt::format("Distinct[{}]", i), true);
  }
  add_clause(form, "T", usual_dtypes(api, "Float"));
  add_clause(form, "I", fmt::format("{}", fmt::join(api.index_dtypes, "|")));
  return true;
}

}  // namespace opdiff
