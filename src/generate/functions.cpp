#include "generate/functions.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "generate/drawing.h"

namespace opdiff {
namespace {

constexpr int64_t kLongestList = 64;

int64_t whole_or(const FunctionCall& call, size_t place, int64_t otherwise) {
  return place < call.arguments.size() ? call.arguments[place].as_whole() : otherwise;
}

size_t list_length(int64_t count) {
  if (count < 0 || count > kLongestList) throw Misdraw();
  return count;
}

int64_t rank_of(const Term& term) {
  return term.has_items() ? std::ssize(term.items) : term.as_whole();
}

void shuffle(Shape& numbers, Chooser& chooser) {
  for (size_t i = numbers.size(); i > 1; --i)
    std::swap(numbers[i - 1], numbers[chooser.below(static_cast<int64_t>(i))]);
}

Term draw_axis(FunctionCall& call) {
  const int64_t rank = std::max<int64_t>(rank_of(call.arguments[0]), 1);
  Chooser& chooser = call.drawing.chooser;
  const size_t where = chooser.pick(call.formula.site, {1, 1, rank > 2 ? 1 : 0});
  const int64_t axis = where == 0 ? 0 : where == 1 ? rank - 1 : 1 + chooser.below(rank - 2);
  return Term::of(chooser.pick(stirred(call.formula.site, 1), {1, 1}) == 0 ? axis : axis - rank);
}

Term distinct_axes(FunctionCall& call, int64_t rank, int64_t count) {
  if (count > rank) throw Misdraw();
  Chooser& chooser = call.drawing.chooser;
  Shape axes(list_length(rank));
  std::iota(axes.begin(), axes.end(), 0);
  shuffle(axes, chooser);
  axes.resize(list_length(count));
  if (chooser.pick(stirred(call.formula.site, 1), {3, 1}) == 1) std::ranges::sort(axes);
  const size_t signs = chooser.pick(stirred(call.formula.site, 2), {2, 1, 2});
  for (int64_t& axis : axes) axis -= rank * (signs == 2 ? chooser.below(2) : signs == 1);
  return Term::of(axes);
}

Term draw_axes(FunctionCall& call) {
  const int64_t rank = std::max<int64_t>(rank_of(call.arguments[0]), 1);
  return distinct_axes(call, rank,
                       call.arguments.size() > 1
                           ? call.arguments[1].as_whole()
                           : call.drawing.chooser.between(call.formula.site, 1, rank));
}

Term draw_permutation(FunctionCall& call) {
  return distinct_axes(call, rank_of(call.arguments[0]), rank_of(call.arguments[0]));
}

// Replaces the extents at the axes, or without a third argument removes them.
Term edit_extents(FunctionCall& call) {
  std::vector<Term> extents = call.arguments[0].as_items();
  const Shape axes = call.arguments[1].as_numbers();
  const Term with = call.arguments.size() > 2 ? call.arguments[2] : Term();
  if (with.has_items() && with.items.size() != axes.size())
    throw StatementFault("put needs as many extents as axes");
  for (size_t i = 0; i < axes.size() && !extents.empty(); ++i)
    extents[place_among(Term::of(axes[i]), extents.size())] =
        with.has_items() ? with.items[i] : with;
  std::erase_if(extents, [](const Term& extent) { return extent.kind == Term::absent; });
  return Term::of(std::move(extents));
}

Term insert_extent(FunctionCall& call) {
  std::vector<Term> extents = call.arguments[0].as_items();
  extents.insert(extents.begin() + place_among(call.arguments[1], extents.size() + 1),
                 call.arguments[2]);
  return Term::of(std::move(extents));
}

template <char Sign>
Term fold(FunctionCall& call) {
  const Term& first = call.arguments[0];
  const auto& terms =
      call.arguments.size() == 1 && first.has_items() ? first.items : call.arguments;
  if (terms.empty() && (Sign == '<' || Sign == '>')) throw Misdraw();
  if (terms.empty()) return Term::of(int64_t{Sign == '*'});
  return std::accumulate(terms.begin() + 1, terms.end(), terms[0],
                         [](const Term& a, const Term& b) { return combine(Sign, a, b); });
}

int64_t some_divisor(FunctionCall& call, int64_t number) {
  Chooser& chooser = call.drawing.chooser;
  if (number <= 0) return 1 + chooser.below(3);
  Shape proper;
  for (int64_t d = 2; d <= std::min<int64_t>(number / d, 1024); ++d) {
    if (number % d == 0) proper.insert(proper.end(), {d, number / d});
  }
  const size_t which = chooser.pick(call.formula.site, {1, 1, proper.empty() ? 0 : 4});
  return which == 0 ? 1 : which == 1 ? number : proper[chooser.below(std::ssize(proper))];
}

Term draw_factors(FunctionCall& call) {
  int64_t left = call.arguments[0].as_whole();
  Shape factors(list_length(call.arguments[1].as_whole()));
  if (factors.empty() && left != 1) throw Misdraw();
  for (size_t i = 0; i < factors.size(); ++i) {
    factors[i] = i + 1 == factors.size() ? left : some_divisor(call, left);
    if (factors[i] > 0) left /= factors[i];
  }
  shuffle(factors, call.drawing.chooser);
  return Term::of(factors);
}

Term draw_parts(FunctionCall& call) {
  const int64_t total = call.arguments[0].as_whole();
  Shape cuts(list_length(call.arguments[1].as_whole()), total);
  if (total < 0 || total == INT64_MAX || (cuts.empty() && total != 0)) throw Misdraw();
  for (size_t i = 1; i < cuts.size(); ++i) cuts[i] = call.drawing.chooser.below(total + 1);
  std::ranges::sort(cuts);
  std::adjacent_difference(cuts.begin(), cuts.end(), cuts.begin());
  return Term::of(cuts);
}

Term draw_many(FunctionCall& call) {
  std::vector<Term> items(list_length(call.arguments[0].as_whole()));
  for (Term& item : items) item = call.drawing.evaluate(call.formula.parts[0]);
  // The first that is drawn gets the extent in focus, and that must be met in any place.
  if (items.size() > 1) {
    const auto first = items.begin() + call.drawing.chooser.below(std::ssize(items));
    std::rotate(items.begin(), first, items.end());
  }
  return Term::of(std::move(items));
}

Term draw_one_or_many(FunctionCall& call) {
  return call.drawing.chooser.pick(call.formula.site, {2, 3}) == 0
             ? call.drawing.evaluate(call.formula.parts[0])
             : draw_many(call);
}

// Never 0, since it may be a divisor.
Term draw_number(FunctionCall& call) {
  const DType dtype = call.arguments[0].as_dtype();
  Chooser& chooser = call.drawing.chooser;
  if (dtype == DType::boolean) return Term::truth(true);
  const int is_signed = info(dtype).lowest < 0;
  const int inexact = is_inexact(dtype);
  constexpr std::array kNumbers = {1.0, 2.0, 3.0, -1.0, -3.0, 0.5, 2.5, -0.75, 1.3};
  const size_t which = chooser.pick(
      call.formula.site, {1, 1, 1, is_signed, is_signed, inexact, inexact, inexact, inexact});
  return inexact && which != 1 ? Term::of(kNumbers[which])
                               : Term::of(static_cast<int64_t>(kNumbers[which]));
}

Term& tensor_argument(FunctionCall& call) {
  if (call.arguments[0].kind != Term::tensor) call.arguments[0].is_not("a tensor");
  return call.arguments[0];
}

Term with_range(FunctionCall& call) {
  const double low = call.arguments[1].as_real();
  const double high = call.arguments[2].as_real();
  if (!(low <= high)) throw Misdraw();
  tensor_argument(call).range = {low, high};
  return call.arguments[0];
}

Term complex_counterpart(FunctionCall& call) {
  const DType dtype = call.arguments[0].as_dtype();
  return Term::of(is_complex(dtype)         ? dtype
                  : dtype == DType::float64 ? DType::complex128
                                            : DType::complex64);
}

Term count_items(FunctionCall& call) {
  return Term::of(call.arguments[0].has_items() ? rank_of(call.arguments[0]) : int64_t{1});
}

using C = FunctionCall;

constexpr StatementFunction kStatementFunctions[] = {
    {"size", 0, 2,
     [](C& c) {
       return Term::of(
           c.drawing.sizer.extent(c.formula.site, whole_or(c, 0, 0), whole_or(c, 1, INT64_MAX)));
     },
     true},
    {"shape", 2, 3,
     [](C& c) {
       return Term::of(c.drawing.sizer.shape(c.formula.site, whole_or(c, 0, 0), whole_or(c, 1, 0),
                                             whole_or(c, 2, 0)));
     },
     true},
    {"axis", 1, 1, draw_axis},
    {"axes", 1, 2, draw_axes},
    {"perm", 1, 1, draw_permutation},
    {"put", 3, 3, edit_extents},
    {"drop", 2, 2, edit_extents},
    {"insert", 3, 3, insert_extent},
    {"rank", 1, 1, count_items},
    {"len", 1, 1, count_items},
    {"prod", 1, 1, fold<'*'>},
    {"sum", 1, 1, fold<'+'>},
    {"min", 1, 8, fold<'<'>},
    {"max", 1, 8, fold<'>'>},
    {"abs", 1, 1,
     [](C& c) {
       return combine('>', c.arguments[0], combine('*', c.arguments[0], Term::of(int64_t{-1})));
     }},
    {"sorted", 1, 1,
     [](C& c) {
       std::vector<Term> items = c.arguments[0].as_items();
       std::ranges::stable_sort(items, {}, &Term::as_real);
       return Term::of(std::move(items));
     }},
    {"reversed", 1, 1,
     [](C& c) {
       const std::vector<Term>& items = c.arguments[0].as_items();
       return Term::of(std::vector(items.rbegin(), items.rend()));
     }},
    {"divisor", 1, 1, [](C& c) { return Term::of(some_divisor(c, c.arguments[0].as_whole())); }},
    {"factors", 2, 2, draw_factors},
    {"parts", 2, 2, draw_parts},
    {"many", 2, 2, draw_many, false, true},
    {"per", 2, 2, draw_one_or_many, false, true},
    {"number", 1, 1, draw_number},
    {"dtype", 1, 1, [](C& c) { return Term::of(c.arguments[0].as_dtype()); }},
    {"real", 1, 1, [](C& c) { return Term::of(info(c.arguments[0].as_dtype()).part); }},
    {"complex", 1, 1, complex_counterpart},
    {"within", 3, 3, with_range},
    {"frozen", 1, 1,
     [](C& c) {
       tensor_argument(c).frozen = true;
       return c.arguments[0];
     }},
    {"slice", 3, 3, [](C& c) { return Term{.kind = Term::slice, .items = c.arguments}; }},
    {"tuple", 1, 1,
     [](C& c) { return Term{.kind = Term::tuple, .items = c.arguments[0].as_items()}; }},
    {"format", 1, 1,
     [](C& c) {
       return Term{.kind = Term::verbatim, .word = "MemoryFormat(" + c.arguments[0].word + ")"};
     }},
    {"verbatim", 1, 1,
     [](C& c) { return Term{.kind = Term::verbatim, .word = c.arguments[0].word}; }},
};

}  // namespace

const StatementFunction& statement_function(std::string_view name, size_t arguments) {
  const auto* found = std::ranges::find(kStatementFunctions, name, &StatementFunction::name);
  if (found == std::end(kStatementFunctions))
    throw StatementFault(fmt::format("there is no function {}", name));
  if (arguments < found->least_arguments || arguments > found->most_arguments)
    throw StatementFault(fmt::format("{} does not take {} argument(s)", name, arguments));
  return *found;
}

Term call_function(Drawing& drawing, const Formula& formula) {
  const StatementFunction& function = statement_function(formula.word, formula.parts.size());
  FunctionCall call{drawing, formula, drawing.evaluate_parts(formula, function.repeats_first)};
  // A spread may have changed their number.
  statement_function(formula.word, call.arguments.size() + function.repeats_first);
  return function.apply(call);
}

}  // namespace opdiff
