#include "generate/defaults.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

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

std::string axis_text(const ApiParameter& parameter) {
  const std::string rank = parameter.values.empty() ? "First" : parameter.values;
  if (!accepts(parameter, "[int")) return fmt::format("axis({})", rank);
  return fmt::format(fmt::runtime(accepts(parameter, "int") ? "axis({0}) | axes({0})" : "axes({})"),
                     rank);
}

std::string required_text(const ApiDescription& api, const ApiParameter& parameter, bool is_first) {
  const bool takes_number = accepts(parameter, "number") || accepts(parameter, "float");
  std::string number = parameter.values.empty() ? "number(T)" : parameter.values;
  std::string tensor = (parameter.role == "index" ? "I" : "T") + any_tensor(api);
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

bool accepts(const ApiParameter& parameter, std::string_view type) {
  return std::ranges::count(parameter.types, type) > 0;
}

void add_clause(CallForm& form, const std::string& name, std::string_view text, bool always) {
  if (!form.clauses.contains(name)) form.clauses[name] = {parse_formula(text), always};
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

bool is_axis(const ApiParameter& parameter) {
  return parameter.role == "axis" ||
         (parameter.role.empty() && (parameter.name == "axis" || parameter.name == "dim"));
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
