#include "report/traits.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "case/parser.h"
#include "case/printer.h"

namespace opdiff {
namespace {

constexpr size_t kMostArguments = 24;
constexpr size_t kLongestValue = 60;
constexpr std::string_view kSpelling = "the spelling ";

struct TensorTrait {
  std::string_view phrase;
  bool (*holds)(const TensorSpec& tensor, const TensorSpec& first);
  bool of_dtype = false;
};

using Spec = const TensorSpec&;
// Each is a case's trait if it holds for any of its tensors.
constexpr std::array<TensorTrait, 9> kTensorTraits = {{
    {"a zero dimension", [](Spec t, Spec) { return element_count(t.shape) == 0; }},
    {"a 0-d tensor", [](Spec t, Spec) { return t.shape.empty(); }},
    {"a strided tensor", [](Spec t, Spec) { return !t.strides.empty(); }},
    {"a frozen tensor", [](Spec t, Spec) { return t.stop_gradient; }},
    {"a complex dtype", [](Spec t, Spec) { return is_complex(t.dtype); }, true},
    {"half precision", [](Spec t, Spec) { return is_inexact(t.dtype) && size_of(t.dtype) == 2; },
     true},
    {"an integer dtype", [](Spec t, Spec) { return info(t.dtype).category == Category::integer; },
     true},
    {"mixed dtypes", [](Spec t, Spec first) { return t.dtype != first.dtype; }, true},
    {"unequal shapes", [](Spec t, Spec first) { return t.shape != first.shape; }},
}};

std::string argument_name(const Case& call, size_t index) {
  const std::string& keyword = call.arguments[index].keyword;
  return keyword.empty() ? fmt::format("argument {}", index + 1) : keyword;
}

template <class Test>
bool holds(const Value& value, Test test) {
  bool found = false;
  for_each_value(value, [&](const Value& item) { found |= test(item); });
  return found;
}

bool is_tensor(const Value& value) { return value.as<TensorRef>() != nullptr; }

bool is_negative(const Value& value) {
  return (value.as<int64_t>() && *value.as<int64_t>() < 0) ||
         (value.as<double>() && *value.as<double>() < 0);
}

}  // namespace

std::optional<Case> try_parse(std::string_view text) {
  // Throwing is slow, and a table has a great many rows.
  if (!contains(text, "(")) return std::nullopt;
  try {
    return parse_case(text);
  } catch (const ParseError&) {
    return std::nullopt;
  }
}

std::string_view main_dtype(const Case& call) {
  for (const TensorSpec& tensor : call.tensors) {
    if (is_inexact(tensor.dtype)) return info(tensor.dtype).name;
  }
  return call.tensors.empty() ? "" : info(call.tensors[0].dtype).name;
}

bool has_empty_tensor(const Case& call) {
  return std::ranges::any_of(call.tensors,
                             [](Spec tensor) { return element_count(tensor.shape) == 0; });
}

std::vector<std::string> traits_of(const Case& call) {
  std::vector<std::string> traits;
  for (const TensorSpec& tensor : call.tensors) {
    const std::string_view name = info(tensor.dtype).name;
    if (std::ranges::count(traits, name) == 0) traits.emplace_back(name);
  }
  for (const TensorTrait& trait : kTensorTraits) {
    if (std::ranges::any_of(call.tensors,
                            [&](Spec tensor) { return trait.holds(tensor, call.tensors[0]); })) {
      traits.emplace_back(trait.phrase);
    }
  }

  std::vector<std::string> weaker;
  for (size_t i = 0; i < std::min(call.arguments.size(), kMostArguments); ++i) {
    const Value& value = call.arguments[i].value;
    const std::string name = argument_name(call, i);
    if (const auto* tensor = value.as<TensorRef>()) {
      const size_t rank = call.tensors[tensor->index].shape.size();
      traits.push_back(name + " as a tensor");
      if (rank >= 3) weaker.push_back(name + " of rank 3 or more");
      weaker.push_back(fmt::format("{} of rank {}", name, rank));
    } else if (holds(value, is_tensor)) {
      traits.push_back("tensors inside " + name);
    } else if (name != "name") {
      const std::string text = print_value(value, call);
      if (text.size() <= kLongestValue) traits.push_back(fmt::format("{}={}", name, text));
      if (holds(value, is_negative)) traits.push_back(name + " negative");
      if (value.as<Sequence>()) weaker.push_back(name + " as a sequence");
      if (!value.as<None>()) weaker.push_back(name + " given");
    }
  }
  std::ranges::move(weaker, std::back_inserter(traits));
  traits.push_back(std::string(kSpelling) + call.api);
  return traits;
}

bool is_of_dtype_or_spelling(std::string_view trait) {
  return dtype_named(trait) || trait.starts_with(kSpelling) ||
         std::ranges::any_of(kTensorTraits, [&](const TensorTrait& one) {
           return one.of_dtype && one.phrase == trait;
         });
}

}  // namespace opdiff
