#include "inputs/edge_fills.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "inputs/special.h"
#include "tensor/access.h"

namespace opdiff {
namespace {

// The elements that no vector of 4 or more lanes covers, at the least.
constexpr int64_t kNarrowestVector = 4;
constexpr int64_t kWidestVector = 64;
constexpr int64_t kPairsInTail = 121;
// Large tensors get fewer fills, which costs them only some values' turn in the tail.
constexpr int64_t kElementBudget = 50'000'000;
// And so do long lists of tensors, where every fill has each value in some operand.
constexpr int64_t kTensorBudget = 4096;
constexpr double kExtreme = 1e15;

using Number = std::complex<double>;

int64_t size_of_input(const Input& input) { return element_count(input.spec.shape); }
int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

template <class Test>
void leave_out(SpecialValues& list, Test test) {
  list.core -=
      std::count_if(list.values.begin(), list.values.begin() + std::ptrdiff_t(list.core), test);
  std::erase_if(list.values, test);
}

std::string name_for(ValueChoice choice) {
  return fmt::format("{}{}{}edge values", choice.tame ? "tame " : "",
                     choice.nonfinite ? "" : "finite ", choice.extreme ? "" : "moderate ");
}

// Which of each operand's values meet: the core values crossed, the most telling pairs first,
// then each other value with its like and with two partners.
std::vector<std::array<size_t, 2>> pairings(const std::vector<SpecialValues>& lists) {
  std::vector<std::array<size_t, 2>> pairs;
  if (lists.size() == 1) {
    for (size_t i = 0; i < lists[0].values.size(); ++i) pairs.push_back({i, 0});
    return pairs;
  }
  for (size_t a = 0; a < lists[0].core; ++a) {
    for (size_t b = 0; b < lists[1].core; ++b) pairs.push_back({a, b});
  }
  std::ranges::stable_sort(pairs, [](const auto& p, const auto& q) {
    return std::max(p[0], p[1]) < std::max(q[0], q[1]);
  });
  const size_t longest = std::max(lists[0].values.size(), lists[1].values.size());
  for (size_t i = std::min(lists[0].core, lists[1].core); i < longest; ++i) {
    pairs.insert(pairs.end(), {{i, i}, {i, random_word(1, i)}, {random_word(2, i), i}});
  }
  return pairs;
}

// First in the vector body, twice unless `once`; then in the tail.
void place_special(const FillRequest& request, const FreeInput& free, std::string_view what,
                   double special, const FillVisitor& visit, bool once = false) {
  const int64_t size = size_of_input(request.inputs[free.index]);
  const int64_t body = std::min<int64_t>(size / 3, 5);
  const bool is_moderate = std::fabs(special) <= 1e4;
  const auto at = [&](int64_t first, int64_t second) {
    const std::string places = first == second ? fmt::format("element {}", first)
                                               : fmt::format("elements {} and {}", first, second);
    EdgeFill fill{fmt::format("{} in {} of {}", what, places, free.name),
                  request.inputs,
                  {.refusable = !is_moderate, .large_term = is_moderate ? std::fabs(special) : 0}};
    rewrite(fill.inputs[free.index],
            [&](int64_t i, Number value) { return i == first || i == second ? special : value; });
    visit(std::move(fill));
  };
  if (size > 2 && !once) at(body, body + 1);
  if (size > 1) at(0, 0);
  at(size - 1, size - 1);
}

std::vector<double> scales_for(const Input& input) {
  const DTypeInfo& type = info(input.spec.dtype);
  // Squares may overflow or vanish only where float64 can say what is right.
  const double root = 2 * std::sqrt(std::min(type.highest, 1e100));
  std::vector<double> factors;
  if (!is_bounded(input)) {
    const double room =
        type.highest / 2 / double(size_of_input(input)) / std::max(input.recipe.high, 1.);
    for (const double factor : {30.0, 1.5 * std::log(type.highest), root}) {
      if (factor < room) factors.push_back(factor);
    }
    if (room > 1 && room < root * root) factors.push_back(room);
  }
  factors.insert(factors.end(), {1e-4, 1 / root});
  return factors;
}

}  // namespace

bool is_extreme(double size) {
  size = std::fabs(size);
  return std::isfinite(size) && size != 0 && (size > kExtreme || size < 1 / kExtreme);
}

bool is_bounded(const Input& input) {
  return !is_default(input.recipe, input.spec.dtype) && input.recipe.high <= 1;
}

bool takes_negatives(const Input& input) {
  return (input.recipe.low < 0 || input.recipe.either_sign) && info(input.spec.dtype).lowest < 0;
}

void rewrite(Input& input, const std::function<Number(int64_t, Number)>& edit) {
  const int parts = parts_of(input.spec.dtype);
  input.values = transform(input.make(), input.spec.dtype, [&](int64_t first, std::span<double> x) {
    for (size_t at = 0; at < x.size(); at += parts) {
      const Number value =
          edit((first + int64_t(at)) / parts, Number(x[at], parts == 2 ? x[at + 1] : 0));
      x[at] = value.real();
      if (parts == 2) x[at + 1] = value.imag();
    }
  });
}

void element_wise_fills(const FillRequest& request, ValueChoice choice, const FillVisitor& visit) {
  const std::vector<Input>& inputs = request.inputs;
  const std::vector<FreeInput>& free = request.free;
  std::vector<SpecialValues> lists;
  int64_t size = 0;
  bool extreme = false;
  for (const FreeInput& one : free) {
    const Input& input = inputs[one.index];
    const bool inexact = is_inexact(input.spec.dtype);
    extreme |= inexact && choice.extreme && is_extreme(info(input.spec.dtype).highest);
    // Far outside its domain, a probability or a label says nothing about the other operands.
    const bool near_unit = free.size() > 1 && is_bounded(input);
    lists.push_back(special_values(input.spec.dtype, input.recipe, choice.tame));
    leave_out(lists.back(), [&](Number value) {
      const double magnitude = std::abs(value);
      return (near_unit && magnitude > 2) || (!choice.nonfinite && !std::isfinite(magnitude)) ||
             (!choice.extreme && inexact && is_extreme(magnitude));
    });
    if (lists.back().values.empty()) return;
    size = std::max(size, size_of_input(input));
  }
  const auto pairs = pairings(lists);
  const int64_t count = std::ssize(pairs);
  const int64_t rest = size % kNarrowestVector;
  const int64_t tail =
      size <= kNarrowestVector || size % kWidestVector == 0 ? 0 : std::max<int64_t>(rest, 1);
  const int64_t body = size - tail;
  int64_t fills = tail == 0 ? 1 : divide_up(std::min(count, kPairsInTail), tail);
  // A broadcast operand goes through its values by itself.
  for (size_t k = 0; k < free.size(); ++k) {
    const int64_t own = size_of_input(inputs[free[k].index]);
    if (own < size) fills = std::max(fills, divide_up(std::ssize(lists[k].values), own));
  }
  fills = std::max(std::min(fills, kElementBudget / size), divide_up(count, body));
  fills = std::min(fills, divide_up(kTensorBudget, std::ssize(inputs)));

  for (int64_t number = 0; number < fills; ++number) {
    EdgeFill fill{name_for(choice), inputs, {.refusable = !choice.tame, .extreme = extreme}};
    for (size_t k = 0; k < free.size(); ++k) {
      Input& input = fill.inputs[free[k].index];
      const std::vector<Number>& values = lists[k].values;
      const int64_t own = size_of_input(input);
      rewrite(input, [&](int64_t i, Number) {
        if (own < size) return values[(number * own + i) % values.size()];
        const int64_t turn = i < body ? number * body + i : number * tail + i - body;
        return values[(k < 2 ? pairs[turn % count][k] : random_word(k, turn)) % values.size()];
      });
    }
    if (!visit(std::move(fill))) return;
  }
}

void sparse_fills(const FillRequest& request, const FillVisitor& visit) {
  for (const FreeInput& free : request.first_few()) {
    const Input& input = request.inputs[free.index];
    const Recipe& recipe = input.recipe;
    const DTypeInfo& type = info(input.spec.dtype);
    const auto place = [&](std::string_view what, double special, bool once = false) {
      place_special(request, free, what, special, visit, once);
    };
    if (recipe.low <= 0 && recipe.high >= 0) place("zero", 0);
    if (!is_inexact(input.spec.dtype)) {
      if (!is_default(recipe, input.spec.dtype)) continue;
      place("the largest integer", 2 * type.highest);
      place("the least integer", 2 * type.lowest);
      continue;
    }
    const bool unbounded = !is_bounded(input);
    if (unbounded) place("a large value", std::min(type.highest / 256, 1e4), /*once=*/true);
    place("NaN", NAN);
    if (unbounded) place("inf", INFINITY);
    if (!unbounded || !takes_negatives(input)) continue;
    place("-inf", -INFINITY);
    EdgeFill fill{"-inf throughout " + free.name, request.inputs, {.refusable = true}};
    rewrite(fill.inputs[free.index], [](int64_t, Number) { return -INFINITY; });
    visit(std::move(fill));
  }
}

void scaled_fills(const FillRequest& request, const FillVisitor& visit) {
  if (request.element_wise) return;
  for (const FreeInput& free : request.first_few()) {
    const Input& input = request.inputs[free.index];
    if (!is_inexact(input.spec.dtype)) continue;
    for (const double factor : scales_for(input)) {
      // Beside such values the other inputs are lost in rounding, which makes ties.
      const bool swamps = factor * info(input.spec.dtype).epsilon > 1;
      EdgeFill fill{
          fmt::format("{} scaled by {:.3g}", free.name, factor),
          request.inputs,
          {.refusable = swamps,
           .extreme = is_extreme(factor),
           .gradients = swamps && request.inputs.size() > 1 ? FillTraits::none : FillTraits::each}};
      rewrite(fill.inputs[free.index], [&](int64_t, Number value) { return value * factor; });
      visit(std::move(fill));
    }
  }
}

}  // namespace opdiff
