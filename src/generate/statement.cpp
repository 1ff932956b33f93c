#include "generate/statement.h"

#include <fmt/format.h>

#include <cctype>
#include <charconv>
#include <limits>

#include "case/parser.h"

namespace opdiff {
namespace {

// It bounds the depth of a formula too, since a chain of operators nests.
constexpr size_t kLongestStatement = 8192;

class StatementParser {
 public:
  explicit StatementParser(std::string_view text) : text_(text) {
    if (text.size() > kLongestStatement) fail("the statement is too long");
    advance();
  }

  std::vector<CallForm> forms() {
    std::vector<CallForm> forms(1);
    while (!token_.empty()) {
      if (take("||")) {
        forms.emplace_back();
      } else if (!take(";")) {
        clause(forms.back());
        if (!token_.empty() && token_ != ";" && token_ != "||") fail("expected ';'");
      }
    }
    return forms;
  }

  Formula whole_formula() {
    Formula result = formula();
    if (!token_.empty()) fail("expected the end");
    return result;
  }

 private:
  [[noreturn]] void fail(const std::string& message) const { throw ParseError(start_, message); }

  static bool is_digit(char c) { return c >= '0' && c <= '9'; }
  static bool is_letter(char c) { return std::isalpha(static_cast<unsigned char>(c)) || c == '_'; }
  char at(size_t place) const { return place < text_.size() ? text_[place] : '\0'; }

  size_t end_of_number(size_t end) const {
    const auto digits = [&] {
      while (is_digit(at(end))) ++end;
    };
    digits();
    if (at(end) == '.' && is_digit(at(end + 1))) ++end, digits();
    if (at(end) == 'e') end += 1 + (at(end + 1) == '-' || at(end + 1) == '+'), digits();
    return end;
  }

  void advance() {
    start_ += token_.size();
    while (std::isspace(static_cast<unsigned char>(at(start_)))) ++start_;
    const std::string_view rest = text_.substr(start_);
    size_t end = start_ + !rest.empty();
    if (is_digit(at(start_))) {
      end = end_of_number(start_);
    } else if (is_letter(at(start_))) {
      while (is_letter(at(end)) || is_digit(at(end))) ++end;
    } else if (at(start_) == '"' || at(start_) == '\'') {
      end = text_.find(at(start_), end) + 1;
      if (end == 0) fail("the string does not end");
    }
    for (const std::string_view sign : {"..", "...", "||", "<=", ">=", "==", "!="}) {
      if (rest.starts_with(sign)) end = start_ + sign.size();
    }
    token_ = text_.substr(start_, end - start_);
  }

  bool take(std::string_view token) {
    if (token_ != token) return false;
    advance();
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) fail(fmt::format("expected '{}'", token));
  }

  bool at_name() const { return token_ == "..." || (!token_.empty() && is_letter(token_[0])); }

  std::string name() {
    if (!at_name()) fail("expected a name");
    std::string word(token_);
    advance();
    return word;
  }

  // Whether "a, b!:" comes next.
  bool at_definition() const {
    StatementParser ahead = *this;
    while (ahead.at_name()) {
      ahead.advance();
      ahead.take("!");
      if (!ahead.take(",")) break;
    }
    return ahead.token_ == ":";
  }

  void clause(CallForm& form) {
    if (take("nonempty")) {
      form.nonempty = true;
    } else if (take("takes")) {
      form.takes = parameters();
    } else if (!at_definition()) {
      form.conditions.push_back(formula());
    } else {
      std::vector<Clause*> defined;
      do {
        if (form.clauses.contains(std::string(token_)))
          fail(fmt::format("{} has a clause already", token_));
        defined.push_back(&form.clauses[name()]);
        defined.back()->always = take("!");
      } while (take(","));
      expect(":");
      const Formula value = formula();
      for (Clause* each : defined) each->formula = value;
    }
  }

  ApiSignature parameters() {
    ApiSignature signature;
    ApiParameter::Kind kind = ApiParameter::usual;
    expect("(");
    for (; token_ != ")"; take(",")) {
      if (take("/")) {
        for (ApiParameter& earlier : signature) earlier.kind = ApiParameter::positional_only;
      } else if (take("*")) {
        if (at_name()) signature.push_back({.name = name(), .kind = ApiParameter::variadic});
        kind = ApiParameter::keyword_only;
      } else {
        ApiParameter& parameter = signature.emplace_back(ApiParameter{name(), kind});
        parameter.optional = take("=");
        if (!parameter.optional) continue;
        const size_t from = start_;
        formula();
        parameter.usual_value = text_.substr(from, start_ - from);
      }
    }
    advance();
    return signature;
  }

  static Formula made(Formula::Kind kind, std::vector<Formula> parts, std::string_view word = {}) {
    return {.kind = kind, .word = std::string(word), .parts = std::move(parts)};
  }
  static Formula constant(Term value) { return {.value = std::move(value)}; }

  Formula formula() {
    if (++depth_ > kDeepestNesting) fail("it is nested too deeply");
    Formula result = choice_of(&StatementParser::either);
    if (take("if")) {
      Formula condition = either();
      expect("else");
      result = made(Formula::conditional, {result, condition, formula()});
    }
    --depth_;
    return result;
  }

  Formula choice_of(Formula (StatementParser::*option)()) {
    Formula result = made(Formula::choice, {(this->*option)()});
    while (take("|")) result.parts.push_back((this->*option)());
    return result.parts.size() == 1 ? result.parts[0] : result;
  }

  // A chain of the given operators, from the left.
  Formula chain(std::initializer_list<std::string_view> signs,
                Formula (StatementParser::*operand)()) {
    Formula result = (this->*operand)();
    while (std::ranges::count(signs, token_) > 0) {
      Formula joined = made(Formula::binary, {}, token_);
      advance();
      joined.parts.push_back(std::move(result));
      joined.parts.push_back((this->*operand)());
      result = std::move(joined);
    }
    return result;
  }

  Formula either() { return chain({"or"}, &StatementParser::both); }
  Formula both() { return chain({"and"}, &StatementParser::negated); }
  Formula negated() { return take("not") ? made(Formula::negation, {negated()}) : comparison(); }

  Formula comparison() {
    Formula left = range();
    const std::string_view sign = token_;
    if (take("not")) {
      expect("in");
      return made(Formula::negation,
                  {made(Formula::binary, {left, choice_of(&StatementParser::range)}, "in")});
    }
    if (take("in")) return made(Formula::binary, {left, choice_of(&StatementParser::range)}, sign);
    if (take("<") || take("<=") || take(">") || take(">=") || take("==") || take("!="))
      return made(Formula::binary, {left, range()}, sign);
    return left;
  }

  Formula range() {
    Formula low = sum();
    return take("..") ? made(Formula::range, {low, sum()}) : low;
  }

  Formula sum() { return chain({"+", "-"}, &StatementParser::product); }
  Formula product() { return chain({"*", "/", "%"}, &StatementParser::signed_value); }

  Formula signed_value() {
    if (take("~")) return made(Formula::broadcast, {subscripted()});
    if (!take("-")) return subscripted();
    return made(Formula::binary, {constant(Term::of(int64_t{-1})), subscripted()}, "*");
  }

  Formula item() { return take("*") ? made(Formula::spread, {sum()}) : formula(); }

  Formula list_item() {
    Formula value = item();
    const Formula& inner = value.kind == Formula::broadcast ? value.parts[0] : value;
    return inner.word == "..." ? made(Formula::spread, {value}) : value;
  }

  Formula span_or_item() {
    Formula first = token_ == ":" ? constant({Term::none}) : item();
    if (!take(":")) return first;
    return made(Formula::span, {first, token_ == "]" ? constant({Term::none}) : formula()});
  }

  void items(Formula& into, std::string_view closer, Formula (StatementParser::*each)()) {
    while (token_ != closer) {
      into.parts.push_back((this->*each)());
      if (!take(",")) break;
    }
    expect(closer);
  }

  Formula subscripted() {
    Formula result = atom();
    while (take("[")) {
      result = made(Formula::subscript, {result});
      items(result, "]", &StatementParser::span_or_item);
    }
    return result;
  }

  Formula number() {
    const char* const end = token_.data() + token_.size();
    Term term{token_.find_first_of(".e") == std::string_view::npos ? Term::integer : Term::real};
    const auto read = term.kind == Term::real ? std::from_chars(token_.data(), end, term.fraction)
                                              : std::from_chars(token_.data(), end, term.whole);
    if (read.ec != std::errc() || read.ptr != end) fail("this is no number that fits");
    advance();
    return constant(term);
  }

  Formula bracketed() {
    Formula result = made(Formula::list, {});
    if (take("]")) return result;
    result.parts.push_back(list_item());
    if (take("for")) {
      result.kind = Formula::comprehension;
      result.word = name();
      expect("in");
      result.parts.push_back(formula());
    } else if (take(",")) {
      items(result, "]", &StatementParser::list_item);
      return result;
    }
    expect("]");
    return result;
  }

  Formula parenthesised() {
    Formula result = made(Formula::tuple, {});
    if (take(")")) return result;
    result.parts.push_back(item());
    if (take(")")) return result.parts[0];
    expect(",");
    items(result, ")", &StatementParser::item);
    return result;
  }

  Formula atom() {
    if (take("[")) return bracketed();
    if (take("(")) return parenthesised();
    if (is_digit(at(start_))) return number();
    if (at(start_) == '"' || at(start_) == '\'') {
      const std::string word(token_.substr(1, token_.size() - 2));
      advance();
      return constant({.kind = Term::text, .word = word});
    }
    if (take("None")) return constant({Term::none});
    if (take("absent")) return constant({Term::absent});
    if (take("Ellipsis")) return constant({Term::ellipsis});
    if (take("True")) return constant(Term::truth(true));
    if (take("False")) return constant(Term::truth(false));
    if (take("inf")) return constant(Term::of(std::numeric_limits<double>::infinity()));
    if (take("Flag"))
      return made(Formula::choice, {constant(Term::truth(true)), constant(Term::truth(false))});
    if (!at_name()) fail("expected a value");
    Formula result = made(Formula::name, {}, name());
    if (take("(")) {
      result.kind = Formula::call;
      items(result, ")", &StatementParser::item);
    }
    return result;
  }

  std::string_view text_;
  std::string_view token_;  // empty at the end
  size_t start_ = 0;
  int depth_ = 0;
};

}  // namespace

std::vector<CallForm> parse_statement(std::string_view text) {
  return StatementParser(text).forms();
}

Formula parse_formula(std::string_view text) { return StatementParser(text).whole_formula(); }

}  // namespace opdiff
