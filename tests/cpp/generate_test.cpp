#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "base/error.h"
#include "case/parser.h"
#include "case/printer.h"
#include "generate/generator.h"
#include "generate/statement.h"

namespace opdiff {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsSupersetOf;

// `parameters` are written as in Python.
ApiDescription described(const std::string& parameters, const std::string& statement = "") {
  ApiDescription api{.api = "paddle.f", .record = "paddle.f", .callee = "paddle.f"};
  api.statement = statement;
  api.signatures = api.origins = {*parse_statement("takes(" + parameters + ")")[0].takes};
  for (const DTypeInfo& dtype : kDTypes) api.dtypes.emplace_back(dtype.name);
  api.index_dtypes = {"int64"};
  return api;
}

std::vector<Case> generated_cases(const ApiDescription& api, uint64_t count = 300,
                                  bool big = false) {
  LineGenerator generator(api, 0, big);
  std::vector<Case> cases;
  cases.reserve(count);
  for (uint64_t i = 0; i < count; ++i)
    cases.push_back(parse_case(generator.line(i).value_or(generator.complaint())));
  EXPECT_EQ(generator.complaint(), "");
  return cases;
}

std::string keyword_text(const Case& call, const std::string& keyword) {
  for (const Argument& argument : call.arguments) {
    if (argument.keyword == keyword) return print_value(argument.value, call);
  }
  return "absent";
}

int64_t whole_at(const Case& call, size_t place) {
  return *call.arguments.at(place).value.as<int64_t>();
}

std::set<std::string> values_of(const std::string& formula) {
  std::set<std::string> values;
  for (const Case& call : generated_cases(described("v", "v: " + formula), 200))
    values.insert(print_value(call.arguments[0].value, call));
  return values;
}

std::string refusal_of(const std::string& statement) {
  try {
    LineGenerator generator(described("x", statement), 0);
    return generator.line(0) ? "" : generator.complaint();
  } catch (const UserError& error) {
    return error.what();
  }
}

TEST(Generate, TheExtentInFocusMeetsEveryPlaceOfAList) {
  std::set<size_t> places;
  for (const Case& call : generated_cases(described("x", "x: many(T[size()], 3); T: Any"))) {
    for (size_t place = 0; place < call.tensors.size(); ++place) {
      if (call.tensors[place].shape[0] > 100) places.insert(place);
    }
  }
  EXPECT_EQ(places.size(), 3U);
}

TEST(Generate, ALineDependsOnSeedApiAndIndexAlone) {
  ApiDescription api = described("x, y, axis=0, keep=False");
  LineGenerator forwards(api, 7);
  LineGenerator backwards(api, 7);
  LineGenerator reseeded(api, 8);
  api.api = "paddle.g";
  LineGenerator renamed(api, 7);
  std::vector<std::optional<std::string>> lines(2 * kPlannedLines);
  for (size_t i = 0; i < lines.size(); ++i) lines[i] = forwards.line(i);
  int same = 0;
  for (size_t i = lines.size(); i-- > 0;) {
    ASSERT_EQ(backwards.line(i), lines[i]);
    same += (reseeded.line(i) == lines[i]) + (renamed.line(i) == lines[i]);
  }
  EXPECT_LT(same, 10);
}

TEST(Generate, CoversRanksExtentsAndDtypesWithSmallCases) {
  std::set<size_t> ranks;
  std::set<int64_t> extents;
  std::set<DType> dtypes;
  std::vector<double> sizes;
  for (const Case& call : generated_cases(described("x", "T: Any"), 2000)) {
    ranks.insert(call.tensors[0].shape.size());
    extents.insert(call.tensors[0].shape.begin(), call.tensors[0].shape.end());
    dtypes.insert(call.tensors[0].dtype);
    sizes.push_back(input_elements(call));
  }
  EXPECT_EQ(ranks, (std::set<size_t>{0, 1, 2, 3, 4, 5}));
  EXPECT_THAT(extents, IsSupersetOf({0, 1, 13, 97, 7, 8, 9, 31, 32, 33, 255, 256, 257, 4097}));
  EXPECT_EQ(dtypes.size(), kDTypes.size());
  std::ranges::sort(sizes);
  EXPECT_LT(sizes[sizes.size() / 2], 500);
  EXPECT_LE(sizes.back(), 1 << 19);
}

TEST(Generate, MeetsValuesPairsAndTriplesEarly) {
  const auto cases = generated_cases(described("*, a, b, c, d", "a, b, c, d: 1..4"), 200);
  const auto combinations = [&](size_t lines, const std::vector<size_t>& places) {
    std::set<Shape> seen;
    for (const Case& call : std::span(cases).first(lines)) {
      Shape values;
      for (const size_t place : places) values.push_back(whole_at(call, place));
      seen.insert(values);
    }
    return seen.size();
  };
  // Independent draws would need about 8, 54 and 300 lines for each.
  for (size_t a = 0; a < 4; ++a) {
    EXPECT_EQ(combinations(6, {a}), 4);
    for (size_t b = 0; b < a; ++b) {
      EXPECT_EQ(combinations(40, {a, b}), 16);
      for (size_t c = 0; c < b; ++c) EXPECT_EQ(combinations(200, {a, b, c}), 64);
    }
  }
}

TEST(Generate, KeepsTiesDivisibilityAndConditions) {
  std::set<std::string> groups;
  for (const Case& call : generated_cases(described(
           "x, y, groups=1", "x: T[M, K * groups]; y: T[K, N]; groups: 2..3; M >= N; nonempty"))) {
    const auto &x = call.tensors[0], &y = call.tensors[1];
    const std::string text = keyword_text(call, "groups");
    groups.insert(text);
    ASSERT_EQ(x.shape[1], y.shape[0] * (text == "absent" ? 1 : std::stoi(text)));
    ASSERT_GE(x.shape[0], y.shape[1]);
    ASSERT_GT(element_count(y.shape), 0);
    ASSERT_EQ(x.dtype, y.dtype);
  }
  EXPECT_EQ(groups, (std::set<std::string>{"2", "3", "absent"}));
}

TEST(Generate, BroadcastsBothWaysButNeverGrowsWhatIsUpdated) {
  ApiDescription api = described("x, y", "x, y: T[~...]");
  for (const bool in_place : {false, true}) {
    api.in_place = in_place;
    std::set<std::pair<bool, bool>> grown;
    for (const Case& call : generated_cases(api)) {
      Shape x = call.tensors[0].shape;
      Shape y = call.tensors[1].shape;
      std::pair grows{x.size() < y.size(), y.size() < x.size()};
      for (; !x.empty() && !y.empty(); x.pop_back(), y.pop_back()) {
        if (x.back() == y.back()) continue;
        ASSERT_TRUE(x.back() == 1 || y.back() == 1);
        (x.back() == 1 ? grows.first : grows.second) = true;
      }
      grown.insert(grows);
    }
    EXPECT_EQ(grown.size(), in_place ? 2 : 4);
    EXPECT_THAT(grown, Contains(std::pair(false, true)));
  }
}

TEST(Generate, EvaluatesTheLanguage) {
  using Values = std::set<std::string>;
  const std::vector<std::pair<std::string, Values>> table = {
      {"1 + 2 * 3 - -7 / 2", {"11"}},
      {"-7 % 3 | 1.5 / 2 | 1e-3", {"2", "0.75", "0.001"}},
      {"-1..1", {"-1", "0", "1"}},
      {"Flag | None | 'a' | -inf", {"True", "False", "None", "\"a\"", "-math.inf"}},
      {"max([1, 5] * 2, 3) + [1, 0]", {"list[4,10,]"}},
      {"[1, 2] < [2, 2] or not [1, 2] <= 2 or 3 not in [3]", {"False"}},
      {"1 if f16 in Bool | Float and i8 not in Any - Int else 2", {"1"}},
      {"[*[4, 5, 6][1:], [4, 5, 6][[-1, 0]], [][0]]", {"list[5,6,list[6,4,],1,]"}},
      {"[n * n if n > 1 else absent for n in [1, 2, 3]]", {"list[4,9,]"}},
      {"[put([4, 5], -1, 0), drop([4, 5, 6], [0, -1]), insert([4], -1, 1)]",
       {"list[list[4,0,],list[5,],list[4,1,],]"}},
      {"(rank(f32[2, 3]), prod([]), sum([1, 2]), abs(-2), *reversed(sorted([2, 3, 1])))",
       {"tuple(2,1,3,2,3,2,1,)"}},
      {"axis(2) | axis(0)", {"-2", "-1", "0", "1"}},
      {"sorted(perm(3) % 3)", {"list[0,1,2,]"}},
      {"sorted(axes(2) % 2)", {"list[0,]", "list[1,]", "list[0,1,]"}},
      {"divisor(12)", {"1", "2", "3", "4", "6", "12"}},
      {"[prod(factors(24, 1..4)), prod(factors(0, 3)), sum(parts(9, 1..4))]", {"list[24,0,9,]"}},
      {"[..., 1] == [*..., 1]", {"True"}},
      {"per(7, 2)", {"7", "list[7,7,]"}},
      {"number(u8)", {"1", "2", "3"}},
      {"real(c64) | complex(f64)", {"Dtype(float32)", "Dtype(complex128)"}},
      {"frozen(within(f32[[2], 3], 0, 1))",
       {"Tensor([2, 3],\"float32\",range=[0, 1],stop_gradient=True)"}},
      {"(slice(1, None, 2), Ellipsis, format('channels_last'))",
       {"tuple(slice(1,None,2),Ellipsis,MemoryFormat(channels_last),)"}},
  };
  for (const auto& [formula, values] : table) EXPECT_EQ(values_of(formula), values) << formula;
  EXPECT_THAT(values_of("0.1..0.9"), IsSupersetOf({"0.1", "0.5", "0.9"}));
}

TEST(Generate, WritesArgumentsWhereTheSignatureWantsThem) {
  const auto line = [](const std::string& parameters, const std::string& statement) {
    return print_case(generated_cases(described(parameters, statement), 1)[0]);
  };
  EXPECT_EQ(line("a, b=5, c=6", "a: 1; c!: b + 1"), "paddle.f(1, c=6, )");
  EXPECT_EQ(line("a, b=5, c=6, /", "a: 1; c!: 2"), "paddle.f(1, 5, 2, )");
  EXPECT_EQ(line("a, *b, c", "a: 1; b: [2, 3]; c: 4"), "paddle.f(1, 2, 3, c=4, )");
  EXPECT_EQ(line("a", "takes(p, *, q); p: 1; q: 2"), "paddle.f(1, q=2, )");
}

TEST(Generate, AnAliasInheritsTheStatementUnderItsOwnNames) {
  ApiDescription api = described("x, axis=0, step=3", "x: T[step]; step: 4; axis!: -1");
  api.signatures = described("input, dim=0").signatures;
  for (const Case& call : generated_cases(api, 10)) {
    EXPECT_EQ(call.tensors[0].shape, Shape{3});
    EXPECT_EQ(keyword_text(call, "dim"), "-1");
    EXPECT_EQ(call.arguments.size(), 2);
  }
}

TEST(Generate, GeneralisesAnExample) {
  ApiDescription api = described("x, w, parts, scale=1.0, fast=False");
  api.examples = {{.line = R"(paddle.f(Tensor([3, 8],"float32"), Tensor([8],"float32"), 4, 0.5))",
                   .was_probed = true}};
  std::set<int64_t> widths;
  std::set<std::string> settings;
  for (const Case& call : generated_cases(api)) {
    ASSERT_EQ(call.tensors[0].shape[1], call.tensors[1].shape[0]);
    ASSERT_EQ(call.tensors[0].shape[1] % whole_at(call, 2), 0);
    widths.insert(call.tensors[0].shape[1]);
    settings.insert(keyword_text(call, "scale") + " " + keyword_text(call, "fast"));
  }
  EXPECT_GT(widths.size(), 20);
  EXPECT_EQ(settings.size(), 6);
}

TEST(Generate, KeepsWhatAnExampleMayDependOn) {
  ApiDescription api = described("x, y, width, axis=0, transposed=False");
  api.examples = {{R"(paddle.f(Tensor([3, 8],"float32"), Tensor([8, 5],"float32"), 8))"}};
  std::set<int64_t> heights;
  for (const Case& call : generated_cases(api, 50)) {
    heights.insert(call.tensors[0].shape[0]);
    ASSERT_EQ(call.tensors[0].shape[1], 8);
    ASSERT_EQ(whole_at(call, 2), 8);
    ASSERT_EQ(call.arguments.size(), 3);
  }
  EXPECT_GT(heights.size(), 5);
}

TEST(Generate, MakesBigTensorsOnRequest) {
  for (const Case& call :
       generated_cases(described("x, y", "x: T[..., M, K]; y: T[K, N]"), 30, true)) {
    const auto largest =
        std::max(element_count(call.tensors[0].shape), element_count(call.tensors[1].shape));
    EXPECT_GT(largest, int64_t{1} << 31);
    EXPECT_LT(largest, int64_t{3} << 31);
    EXPECT_EQ(call.tensors[0].shape.back(), call.tensors[1].shape[0]);
  }
  EXPECT_FALSE(LineGenerator(described("x", "x: T[size(1, 9)]"), 0, true).line(0));
}

TEST(Generate, SaysWhatIsWrongWithAStatement) {
  EXPECT_EQ(refusal_of("x: T[3 4]"),
            "paddle.f: legal:1:8: expected ']'\n"
            "x: T[3 4]\n"
            "       ^");
  const std::vector<std::pair<std::string, std::string>> table = {
      {"x: T[n]", "n is no parameter, and has no clause"},
      {"x: sizes()", "there is no function sizes"},
      {"x: axis()", "axis does not take 0 argument(s)"},
      {"x: 1; x: 2", "x has a clause already"},
      {"x: A; A: x", "depends on itself"},
      {"x: T['a']", "expected an integer, got a string"},
      {"x: 'a", "the string does not end"},
      {"x: 99999999999999999999", "no number that fits"},
      {"x: " + std::string(500, '('), "nested too deeply"},
      {"x: " + std::string(10000, '1'), "too long"},
      {"x: 3..1", "no draw met"},
      {"x: 1 / 0", "no draw met"},
      {"x: T[9223372036854775807 * 2]", "no draw met"},
      {"x: many(many(many(1, 60), 60), 60)", "no draw met"},
  };
  for (const auto& [statement, words] : table)
    EXPECT_THAT(refusal_of(statement), HasSubstr(words)) << statement;
}

}  // namespace
}  // namespace opdiff
