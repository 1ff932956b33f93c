#include "generate/drawing.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "generate/functions.h"

namespace opdiff {
namespace {

// A draw that takes more has made a list of a long extent's length.
constexpr int kMostSteps = 5000;

Term tensor_of(DType dtype, const std::vector<Term>& parts) {
  Term tensor{.kind = Term::tensor, .type = dtype};
  for (const Term& part : parts) {
    for (const int64_t extent : part.as_numbers()) {
      if (extent < 0) throw Misdraw();
      tensor.items.push_back(Term::of(extent));
    }
  }
  if (!checked_element_count(tensor.as_numbers())) throw Misdraw();
  return tensor;
}

// To a few digits. Binary ones survive a framework that keeps its settings in float32, whose loss
// of precision would otherwise hide every other fault of a float64 call.
double shortened(double number, bool binary) {
  if (!binary) return std::strtod(fmt::format("{:.3g}", number).c_str(), nullptr);
  int exponent = 0;
  const double fraction = std::frexp(number, &exponent);
  return std::ldexp(std::round(fraction * 16), exponent - 4);
}

Term items_at(const std::vector<Term>& items, const Term& index) {
  if (index.kind == Term::none) return Term::of(items);
  if (index.is_sequence()) {
    std::vector<Term> picked;
    picked.reserve(index.items.size());
    for (const Term& each : index.items) picked.push_back(items_at(items, each));
    return Term::of(std::move(picked));
  }
  // A 0-d tensor has one element along the axes 0 and -1.
  if (items.empty()) return place_among(index, 1), Term::of(int64_t{1});
  return items[place_among(index, items.size())];
}

Term items_between(const std::vector<Term>& items, const Term& from, const Term& to) {
  const auto length = std::ssize(items);
  const auto edge = [&](const Term& end, int64_t otherwise) {
    if (end.kind == Term::none) return otherwise;
    return std::clamp<int64_t>(end.as_whole() + (end.whole < 0 ? length : 0), 0, length);
  };
  const int64_t first = edge(from, 0);
  return Term::of(
      std::vector(items.begin() + first, items.begin() + std::max(first, edge(to, length))));
}

}  // namespace

Drawing::Drawing(const CompleteForm& form, Chooser& source, DTypeSet dtypes, int64_t focus)
    : chooser(source),
      sizer(source, form.extent_sites, form.statement.nonempty, focus),
      form_(form),
      dtypes_(dtypes) {}

const Drawing::Variable& Drawing::variable(const std::string& name) {
  const auto [entry, is_new] = variables_.try_emplace(name);
  Variable& variable = entry->second;
  if (!is_new && !variable.value) throw StatementFault(name + " depends on itself");
  if (!is_new) return variable;

  const Clause& clause = form_.statement.clauses.at(name);
  const auto parameter = std::ranges::find_if(
      form_.parameters, [&](const FormParameter& each) { return each.facts.name == name; });
  const bool is_parameter = parameter != form_.parameters.end();
  const bool may_be_left_out = is_parameter && parameter->facts.optional && !clause.always &&
                               parameter->facts.kind != ApiParameter::variadic;
  const bool is_never_given =
      clause.formula.kind == Formula::constant && clause.formula.value.kind == Term::absent;
  Term value;
  if (!is_never_given &&
      (!may_be_left_out || chooser.pick(stirred(clause.formula.site, 0), {3, 2}) == 0)) {
    const bool outer = std::exchange(in_receiver_, name == form_.receiver);
    auto outer_items = std::exchange(items_, {});
    value = evaluate(clause.formula);
    items_ = std::move(outer_items);
    in_receiver_ = outer;
  }
  if (value.kind == Term::absent && is_parameter) {
    variable.given = parameter->facts.optional && !parameter->may_omit;
    value = evaluate(parameter->usual);
  }
  variable.value = std::move(value);
  return variable;
}

void Drawing::add_arguments(Case& call) {
  for (const Formula& condition : form_.statement.conditions) {
    if (!evaluate(condition).is_true()) throw Misdraw();
  }
  // Those up to here go by position, with their defaults if need be.
  size_t positional = 0;
  for (size_t place = 0; place < form_.parameters.size(); ++place) {
    const FormParameter& parameter = form_.parameters[place];
    const auto kind = parameter.facts.kind;
    const bool needs_place = kind == ApiParameter::positional_only ||
                             kind == ApiParameter::variadic ||
                             (kind == ApiParameter::usual && !parameter.may_omit);
    if (variable(parameter.facts.name).given && needs_place) positional = place + 1;
  }
  for (size_t place = 0; place < form_.parameters.size(); ++place) {
    const FormParameter& parameter = form_.parameters[place];
    const auto& [value, given] = variable(parameter.facts.name);
    if (parameter.facts.kind == ApiParameter::variadic && value->is_sequence()) {
      for (const Term& item : value->items) call.arguments.push_back({"", as_value(item, call)});
    } else if (given || (place < positional && parameter.facts.kind != ApiParameter::variadic)) {
      call.arguments.push_back(
          {place < positional ? "" : parameter.keyword, as_value(*value, call)});
    }
  }
}

std::vector<Term> Drawing::evaluate_parts(const Formula& formula, size_t first) {
  std::vector<Term> terms;
  terms.reserve(formula.parts.size());
  for (const Formula& part : std::span(formula.parts).subspan(first)) {
    if (part.kind != Formula::spread) {
      terms.push_back(evaluate(part));
    } else if (Term all = evaluate(part.parts[0]); all.has_items()) {
      std::ranges::move(all.items, std::back_inserter(terms));
    } else {
      terms.push_back(std::move(all));
    }
  }
  return terms;
}

Term Drawing::between(uint64_t site, const Term& low, const Term& high) {
  return item_by_item(low, high, [&](const Term& from, const Term& to) {
    if (from.is_whole() && to.is_whole())
      return Term::of(chooser.between(site, from.whole, to.whole));
    const double a = from.as_real();
    const double b = to.as_real();
    if (!(a <= b) || !std::isfinite(b - a)) throw Misdraw();
    constexpr int64_t kSteps = 40;
    const int64_t step = chooser.between(site, 0, kSteps);
    if (step == 0 || step == kSteps) return Term::of(step == 0 ? a : b);
    // The fma rounds alike on every machine.
    const double inside = std::fma((b - a) / kSteps, static_cast<double>(step), a);
    const double rounded = std::abs(inside) < (b - a) * 1e-9
                               ? 0
                               : shortened(inside, chooser.pick(stirred(site, 1), {3, 1}) == 0);
    return Term::of(std::clamp(rounded, a, b));
  });
}

Term Drawing::some_dtype(const Formula& formula) {
  if (std::has_single_bit(formula.set))
    return Term::of(static_cast<DType>(std::countr_zero(formula.set)));
  std::array<int, kDTypes.size()> weights{};
  for (size_t i = 0; i < weights.size(); ++i)
    weights[i] = (formula.set & dtypes_) >> i & 1 ? weight_of(static_cast<DType>(i)) : 0;
  return Term::of(static_cast<DType>(chooser.pick(formula.site, weights)));
}

Term Drawing::binary(const Formula& formula) {
  const std::string& sign = formula.word;
  Term a = evaluate(formula.parts[0]);
  if (sign == "and" || sign == "or")
    return a.is_true() == (sign == "or") ? a : evaluate(formula.parts[1]);
  if (sign == "in" && formula.parts[1].kind == Formula::dtypes)
    return Term::truth((set_of({a.as_dtype()}) & formula.parts[1].set) != 0);
  const Term b = evaluate(formula.parts[1]);
  if (sign == "in") {
    return Term::truth(
        std::ranges::any_of(b.as_items(), [&](const Term& item) { return are_equal(a, item); }));
  }
  if (sign == "==" || sign == "!=") return Term::truth(are_equal(a, b) == (sign == "=="));
  if (sign[0] == '<') return Term::truth(precedes(a, b, sign.size() == 2));
  if (sign[0] == '>') return Term::truth(precedes(b, a, sign.size() == 2));
  return combine(sign[0], a, b);
}

Term Drawing::subscript(const Formula& formula) {
  const Term base = evaluate(formula.parts[0]);
  if (base.kind == Term::dtype) return tensor_of(base.type, evaluate_parts(formula, 1));
  if (!base.has_items()) base.is_not("a dtype, a list or a tensor before '['");
  if (formula.parts.size() != 2) throw StatementFault("a list takes one subscript");
  const Formula& index = formula.parts[1];
  if (index.kind != Formula::span) return items_at(base.items, evaluate(index));
  const std::vector<Term> ends = evaluate_parts(index);
  return items_between(base.items, ends.front(), ends.back());
}

Term Drawing::comprehension(const Formula& formula) {
  const Term all = evaluate(formula.parts[1]);
  std::vector<Term> results;
  for (const Term& item : all.as_items()) {
    items_.emplace_back(formula.word, item);
    Term result = evaluate(formula.parts[0]);
    items_.pop_back();
    if (result.kind != Term::absent) results.push_back(std::move(result));
  }
  return Term::of(std::move(results));
}

Term Drawing::evaluate(const Formula& formula) {
  if (++steps_ > kMostSteps) throw Misdraw();
  const std::vector<Formula>& parts = formula.parts;
  switch (formula.kind) {
    case Formula::constant:
      return formula.value;
    case Formula::name:
      for (size_t i = items_.size(); i-- > 0;) {
        if (items_[i].first == formula.word) return items_[i].second;
      }
      return *variable(formula.word).value;
    case Formula::dtypes:
      return some_dtype(formula);
    case Formula::list:
      return Term::of(evaluate_parts(formula));
    case Formula::tuple:
      return {.kind = Term::tuple, .items = evaluate_parts(formula)};
    case Formula::comprehension:
      return comprehension(formula);
    case Formula::subscript:
      return subscript(formula);
    case Formula::call:
      return call_function(*this, formula);
    case Formula::broadcast: {
      const Shape whole = evaluate(parts[0]).as_numbers();
      return Term::of(in_receiver_ ? whole : sizer.narrowed(formula.site, whole));
    }
    case Formula::negation:
      return Term::truth(!evaluate(parts[0]).is_true());
    case Formula::binary:
      return binary(formula);
    case Formula::range: {
      const Term low = evaluate(parts[0]);
      return between(formula.site, low, evaluate(parts[1]));
    }
    case Formula::choice:
      return evaluate(parts[chooser.pick_evenly(formula.site, parts.size())]);
    case Formula::conditional:
      return evaluate(parts[evaluate(parts[1]).is_true() ? 0 : 2]);
    case Formula::spread:
    case Formula::span:
      break;
  }
  throw StatementFault("a '*' or a ':' stands where it means nothing");
}

}  // namespace opdiff
