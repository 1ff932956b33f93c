#include "generate/forms.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "generate/chooser.h"
#include "generate/defaults.h"
#include "generate/examples.h"
#include "generate/functions.h"

namespace opdiff {
namespace {

constexpr int64_t kHighestRank = 5;

const ApiParameter* parameter_named(const ApiSignature& signature, const std::string& name) {
  const auto found = std::ranges::find(signature, name, &ApiParameter::name);
  return found == signature.end() ? nullptr : &*found;
}

// The one that has most of the form's names, and then needs the fewest others.
const ApiSignature& best_fit(const std::vector<ApiSignature>& signatures, const CallForm& form) {
  return *std::ranges::max_element(signatures, {}, [&](const ApiSignature& signature) {
    std::pair<int, int> fit;
    for (const ApiParameter& parameter : signature) {
      const bool named = form.clauses.contains(parameter.name);
      fit.first += named;
      fit.second -= !named && !parameter.optional;
    }
    return fit;
  });
}

// An alias's parameters, under the names that they have in `origin`.
std::vector<FormParameter> renamed(const ApiSignature& own, const ApiSignature& origin) {
  std::vector<FormParameter> parameters;
  for (size_t place = 0; place < own.size(); ++place) {
    FormParameter parameter{.facts = own[place], .keyword = own[place].name};
    const ApiParameter* same = parameter_named(origin, parameter.keyword);
    if (!same && place < origin.size() && !parameter_named(own, origin[place].name)) {
      const bool both_required = !own[place].optional && !origin[place].optional;
      if (both_required || (is_axis(own[place]) && is_axis(origin[place]))) same = &origin[place];
    }
    parameter.may_omit = parameter.facts.optional;
    if (same) {
      const ApiParameter mine = std::exchange(parameter.facts, *same);
      parameter.facts.kind = mine.kind;
      if (mine.optional) parameter.facts.usual_value = mine.usual_value;
    }
    parameters.push_back(std::move(parameter));
  }
  return parameters;
}

// Of an alias's overloads, the one that is most like `origin`.
std::vector<FormParameter> counterpart(const ApiDescription& api, const ApiSignature& origin) {
  std::vector<FormParameter> best;
  int best_fit = INT32_MIN;
  for (const ApiSignature& own : api.signatures) {
    std::vector<FormParameter> parameters = renamed(own, origin);
    int fit = 0;
    for (size_t place = 0; place < own.size(); ++place) {
      const ApiParameter* same = parameter_named(origin, parameters[place].facts.name);
      fit += same ? 2 + (same->types == own[place].types) : own[place].optional ? -1 : -8;
    }
    if (fit > best_fit) best = std::move(parameters), best_fit = fit;
  }
  return best;
}

Formula usual_formula(const ApiParameter& parameter) {
  return parse_formula(parameter.usual_value.empty() ? "None" : parameter.usual_value);
}

// Gives each name a meaning, and each formula a site.
class NameResolver {
 public:
  NameResolver(const ApiDescription& api, CompleteForm& form, uint64_t key)
      : api_(api), form_(form), key_(key) {}

  void resolve_all() {
    auto& clauses = form_.statement.clauses;
    for (auto& [name, clause] : clauses) resolve(clause.formula);
    for (Formula& condition : form_.statement.conditions) resolve(condition);
    for (FormParameter& parameter : form_.parameters) resolve(parameter.usual);
    for (const auto& [name, others] : free_) {
      Formula& formula = clauses[name].formula;
      formula = parse_formula(
          others < 0 ? "size()"
                     : fmt::format("shape(0, {})", std::max<int64_t>(kHighestRank - others, 1)));
      resolve(formula);
    }
  }

 private:
  // `others` is how many extents stand beside a shape, or -1 where it may be a bare extent.
  void resolve(Formula& formula, int64_t others = -1) {
    formula.site = stirred(key_, ++sites_);
    if (formula.kind == Formula::name) return resolve_name(formula, others);
    if (formula.kind == Formula::call) {
      const StatementFunction& function = statement_function(formula.word, formula.parts.size());
      if (function.draws_extents) form_.extent_sites.push_back(formula.site);
    }
    if (formula.kind == Formula::comprehension) bound_.push_back(formula.word);
    const bool is_pattern = formula.kind == Formula::subscript;
    const bool holds_shape = formula.kind == Formula::spread || formula.kind == Formula::broadcast;
    for (Formula& part : formula.parts) {
      const bool is_shape =
          part.kind == Formula::spread || part.kind == Formula::broadcast || part.word == "...";
      resolve(part, holds_shape              ? std::max<int64_t>(others, 0)
                    : is_pattern && is_shape ? std::ssize(formula.parts) - 2
                                             : -1);
    }
    if (formula.kind == Formula::comprehension) bound_.pop_back();
    merge_classes(formula);
  }

  void resolve_name(Formula& formula, int64_t others) {
    const std::string name = formula.word;
    if (form_.statement.clauses.contains(name) || std::ranges::count(bound_, name) > 0) return;
    const DTypeSet inexact = kFloats | kComplexes;
    const auto set =
        name == "Promoted" ? inexact | (api_.in_place ? 0 : kInts | kBools) : dtype_class(name);
    const std::map<std::string_view, bool> facts = {{"InPlace", api_.in_place},
                                                    {"Operator", api_.is_operator},
                                                    {"Reflected", api_.is_reflected}};
    if (set) {
      formula.kind = Formula::dtypes;
      formula.set = *set;
    } else if (const auto fact = facts.find(name); fact != facts.end()) {
      formula = {.value = Term::truth(fact->second)};
    } else if (name == "..." || (name[0] >= 'A' && name[0] <= 'Z')) {
      int64_t& known = free_.try_emplace(name, name == "..." ? 0 : -1).first->second;
      known = std::max(known, others);
    } else {
      throw StatementFault(fmt::format("{} is no parameter, and has no clause", name));
    }
  }

  static void merge_classes(Formula& formula) {
    const bool subtracts = formula.kind == Formula::binary && formula.word == "-";
    const auto is_class = [](const Formula& part) { return part.kind == Formula::dtypes; };
    if (!subtracts && formula.kind != Formula::choice) return;
    if (!std::ranges::all_of(formula.parts, is_class)) return;
    formula.kind = Formula::dtypes;
    for (const Formula& part : formula.parts) formula.set |= part.set;
    if (subtracts) formula.set &= ~formula.parts[1].set;
    formula.parts.clear();
  }

  const ApiDescription& api_;
  CompleteForm& form_;
  uint64_t key_;
  uint64_t sites_ = 0;
  std::vector<std::string> bound_;
  std::map<std::string, int64_t> free_;
};

std::optional<CompleteForm> completed(const ApiDescription& api, CallForm statement,
                                      const ApiSignature& origin, uint64_t key) {
  CompleteForm form;
  form.parameters = statement.takes ? renamed(origin, origin) : counterpart(api, origin);
  ApiSignature passed;
  for (FormParameter& parameter : form.parameters) {
    parameter.usual = usual_formula(parameter.facts);
    passed.push_back(parameter.facts);
  }
  for (const ApiParameter& parameter : origin) {
    if (parameter_named(passed, parameter.name) || !parameter.optional) continue;
    // The alias cannot be told this, so a form that needs it is not the alias's.
    if (statement.clauses[parameter.name].always) return std::nullopt;
    statement.clauses[parameter.name] = {usual_formula(parameter)};
  }
  // A reflected operator's first tensor is still the function's.
  std::ranges::stable_sort(passed, {}, [&](const ApiParameter& parameter) {
    return std::ranges::find(origin, parameter.name, &ApiParameter::name);
  });
  if (!add_defaults(api, passed, statement)) return std::nullopt;
  // where_(condition, x, y) updates x.
  if (api.in_place && !passed.empty()) form.receiver = form.parameters[0].facts.name;
  if (form.receiver == "condition") form.receiver = "x";
  form.statement = std::move(statement);
  NameResolver(api, form, key).resolve_all();
  return form;
}

}  // namespace

std::vector<CompleteForm> complete_forms(const ApiDescription& api) {
  std::vector<CompleteForm> forms;
  const auto add = [&](const CallForm& statement, const ApiSignature& origin) {
    if (auto form = completed(api, statement, origin, stirred(0, forms.size())))
      forms.push_back(std::move(*form));
  };
  for (const CallForm& stated : parse_statement(api.statement)) {
    if (stated.takes) {
      add(stated, *stated.takes);
      continue;
    }
    if (api.origins.empty() || api.signatures.empty()) continue;
    const bool names_parameter = std::ranges::any_of(api.origins, [&](const ApiSignature& origin) {
      const bool needs_none = std::ranges::all_of(origin, &ApiParameter::optional);
      return std::ranges::any_of(origin, [&](const ApiParameter& parameter) {
        return (needs_none || !parameter.optional) && stated.clauses.contains(parameter.name);
      });
    });
    if (names_parameter) {
      add(stated, best_fit(api.origins, stated));
      continue;
    }
    // The examples, or else the overloads, give the required arguments.
    const size_t before = forms.size();
    for (const ApiExample& example : api.examples) {
      for (const ApiSignature& origin : api.origins) {
        CallForm form = stated;
        if (!add_example(api, example, origin, form)) continue;
        add(form, origin);
        break;
      }
    }
    if (forms.size() > before) continue;
    for (const ApiSignature& origin : api.origins) add(stated, origin);
  }
  return forms;
}

}  // namespace opdiff
