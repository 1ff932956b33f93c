#include "report/owners.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"
#include "pool/crash_site.h"
#include "verdict/pattern.h"

namespace opdiff {
namespace {

using Words = std::initializer_list<std::string_view>;

// Namespaces whose members are the top-level operators of the same name.
const Words kSameOperators = {"Tensor", "linalg", "special", "nn.functional", "ops.aten", "_C_ops"};
// Tensor.unfold slides a window, and functional.unfold is im2col.
const Words kHomonyms = {"unfold"};
constexpr std::string_view kWithIndices = "_with_indices";
constexpr auto kSynonyms = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"absolute", "abs"},
    {"arccos", "acos"},
    {"arccosh", "acosh"},
    {"arcsin", "asin"},
    {"arcsinh", "asinh"},
    {"arctan", "atan"},
    {"arctan2", "atan2"},
    {"arctanh", "atanh"},
    {"clamp", "clip"},
    {"concat", "cat"},
    {"concatenate", "cat"},
    {"div", "divide"},
    {"truediv", "divide"},
    {"rtruediv", "divide"},
    {"rdiv", "divide"},
    {"true_divide", "divide"},
    {"expit", "sigmoid"},
    {"fix", "trunc"},
    {"floordiv", "floor_divide"},
    {"rfloordiv", "floor_divide"},
    {"gammainc", "igamma"},
    {"gammaincc", "igammac"},
    {"gammaln", "lgamma"},
    {"ger", "outer"},
    {"grid_sampler", "grid_sample"},
    {"grid_sampler_2d", "grid_sample"},
    {"grid_sampler_3d", "grid_sample"},
    {"inverse", "inv"},
    {"mod", "remainder"},
    {"rmod", "remainder"},
    {"mul", "multiply"},
    {"rmul", "multiply"},
    {"multigammaln", "mvlgamma"},
    {"negative", "neg"},
    {"orgqr", "householder_product"},
    {"psi", "digamma"},
    {"radd", "add"},
    {"rmatmul", "matmul"},
    {"rpow", "pow"},
    {"sub", "subtract"},
    {"rsub", "subtract"},
    {"trapz", "trapezoid"},
});

const Words kOperatorFrames = {"paddle::experimental::", "at::native::", "at::_ops::"};
// Every kernel calls these, so a crash in one is its caller's.
const Words kPlumbing = {"clone",  "contiguous", "copy", "empty",   "fill", "full",
                         "resize", "select",     "to",   "to_copy", "zero"};

// Sources that hold one operator's code, or one family's.
const Words kKernelSources = {"/phi/kernels/", "/infermeta/backward.", "/composite_backward/",
                              "/ATen/native/", "/FunctionsManual."};
// These check what any caller hands them.
const Words kSharedChecks = {"/common_shape.", "/broadcast_function.", "/elementwise_base."};

bool is_among(Words words, std::string_view word) { return std::ranges::count(words, word) > 0; }

bool has_any(std::string_view text, Words parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return contains(text, part); });
}

std::string_view without_underscores(std::string_view name) {
  const size_t first = name.find_first_not_of('_');
  if (first == std::string_view::npos) return name;
  return name.substr(first, name.find_last_not_of('_') + 1 - first);
}

std::string_view between(std::string_view text, std::string_view after, std::string_view until) {
  const size_t mark = text.find(after);
  if (mark == std::string_view::npos) return "";
  text.remove_prefix(mark + after.size());
  const size_t end = text.find(until);
  return end == std::string_view::npos ? "" : text.substr(0, end);
}

std::string kernel_line(const Outcome& outcome, std::string_view exception) {
  // Paddle gives the place some lines further down.
  const std::string_view rest =
      std::string_view(outcome.message).substr(outcome.message.rfind(exception));
  std::string place(between(rest, "(at /", ")"));
  if (place.empty()) place = between(exception, "ASSERT FAILED at \"", ",");
  std::erase(place, '"');
  if (!has_any(place, kKernelSources) || has_any(place, kSharedChecks)) return "";
  // A forward kernel that refuses what a gradient's formula hands it may well be right.
  const bool of_gradient = has_any(place, {"grad", "ackward", "FunctionsManual"});
  if (outcome.stage == Stage::backward && !of_gradient) return "";
  return place.substr(place.rfind('/') + 1);
}

// "RuntimeError: linalg.svd: ..." and "IndexError: amax(): ..." name one.
std::string_view named_operator(const Outcome& outcome, std::string_view exception) {
  const std::string_view builtin = between(outcome.message, "<built-in function ", ">");
  if (!builtin.empty()) return builtin;
  // Wrong arguments are the caller's, as is whatever a gradient's formula passes on.
  if (contains(exception, "(): argument") || outcome.stage == Stage::backward) return "";
  std::string_view name = between(exception, "Error: ", ": ");
  if (name.ends_with("()")) {
    name.remove_suffix(2);
  } else if (!contains(name, ".")) {
    return "";
  }
  const bool is_name = std::ranges::all_of(name, [](unsigned char c) {
    return std::islower(c) != 0 || std::isdigit(c) != 0 || c == '_' || c == '.';
  });
  return is_name ? name : "";
}

}  // namespace

std::string common_name(std::string_view api) {
  const size_t first = api.find('.');
  if (first == std::string_view::npos) return std::string(api);
  const std::string_view root = api.substr(0, first + 1);
  std::string_view rest = api.substr(first + 1);
  for (const std::string_view space : kSameOperators) {
    if (rest.starts_with(space) && rest.substr(space.size()).starts_with('.')) {
      rest.remove_prefix(space.size() + 1);
      // What follows an ATen operator's name is its overload.
      if (space == "ops.aten") rest = rest.substr(0, rest.find('.'));
      break;
    }
  }
  if (contains(rest, ".") || is_among(kHomonyms, rest)) return std::string(api);
  rest = without_underscores(rest);
  for (const std::string_view prefix : {"native_", "linalg_", "special_"}) {
    if (rest.starts_with(prefix)) rest.remove_prefix(prefix.size());
  }
  if (rest.ends_with(kWithIndices)) rest.remove_suffix(kWithIndices.size());
  for (const auto& [synonym, name] : kSynonyms) {
    if (rest == synonym) rest = name;
  }
  return std::string(root).append(rest);
}

std::string operator_on_stack(std::string_view native_stack) {
  for (const std::string& frame : split(native_stack, '\n')) {
    const std::string function = crash_site(frame).function;
    for (const std::string_view prefix : kOperatorFrames) {
      if (!function.starts_with(prefix)) continue;
      std::string_view name = std::string_view(function).substr(prefix.size());
      name = without_underscores(name.substr(0, name.find("::")));
      // A capital starts a class or a helper.
      if (name.empty() || std::isupper(static_cast<unsigned char>(name[0])) != 0) continue;
      if (!is_among(kPlumbing, name)) return std::string(prefix).append(name);
    }
  }
  return "";
}

std::string origin_of_error(std::string_view api, const Outcome& outcome,
                            std::string_view exception) {
  if (std::string line = kernel_line(outcome, exception); !line.empty()) return line;
  const std::string_view name = named_operator(outcome, exception);
  if (name.empty()) return "";
  const std::string root(api.substr(0, api.find('.') + 1));
  return common_name(name.starts_with(root) ? std::string(name) : root + std::string(name));
}

}  // namespace opdiff
