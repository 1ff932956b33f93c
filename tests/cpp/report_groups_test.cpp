#include <fmt/format.h>
#include <gmock/gmock.h>

#include <random>

#include "base/hash.h"
#include "pool/crash_site.h"
#include "report/known.h"
#include "report/pattern_index.h"
#include "report/summary.h"
#include "support.h"
#include "verdict/pattern.h"

namespace opdiff {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Row row_of(const std::string& arguments, Outcome outcome = {}) {
  const std::string text = "paddle.f(" + arguments + ")";
  return {hash_bytes(text), text, "paddle.f", "paddle.f", "accuracy", "cpu", std::move(outcome)};
}

std::string tensor_text(std::string_view shape, std::string_view dtype = "float32") {
  return fmt::format("Tensor([{}],\"{}\")", shape, dtype);
}

Outcome raised(std::string message) {
  return {Verdict::error, std::nullopt, Stage::forward, Side::subject, std::move(message)};
}

Outcome wrong(Kind kind = Kind::value, std::string message = "output: 1 of 2 elements differs") {
  return {Verdict::mismatch, kind, Stage::forward, Side::subject, std::move(message)};
}

Outcome crashed(std::string_view stack) {
  Outcome outcome{Verdict::crash, std::nullopt, Stage::forward, Side::subject, "SIGSEGV"};
  add_text_detail(outcome.details, "native_stack", stack);
  return outcome;
}

std::vector<Group> groups_of(const std::vector<Row>& rows) {
  const Scratch scratch;
  Store store = Store::open_for_writing(scratch.path());
  for (const Row& row : rows) store.add(row);
  return Summary(store).groups();
}

bool same_cause(const Outcome& a, const Outcome& b) {
  return groups_of({row_of("1", a), row_of("2", b)}).size() == 1;
}

TEST(Pattern, OnlyTheStarIsSpecial) {
  EXPECT_TRUE(matches_whole("a*[1]?", "abc[1]?"));
  EXPECT_FALSE(matches_whole("a*[1]?", "a1x"));
  EXPECT_FALSE(matches_whole("ab*ba", "aba"));
  EXPECT_FALSE(matches_whole("paddle.abs", "paddle.abs_"));
  EXPECT_TRUE(matches_part("b*d", "abcde"));
  EXPECT_FALSE(matches_part("d*b", "abcde"));
}

TEST(Pattern, GeneralisingKeepsTheWords) {
  EXPECT_EQ(generalise("conv2d got [2, -3] and [] of Float at 0x7f, not 1.5e-3."),
            "conv2d got [*] and [*] of * at *, not *.");
}

TEST(Pattern, AGeneralisedTextMatchesItself) {
  const std::vector<std::string> pieces = {"1", "-", "e", ".", ", ",   " ",   "[",
                                           "]", "*", "x", "+", "\xff", "int", "float32"};
  std::mt19937 random(1);
  for (int round = 0; round < 5000; ++round) {
    std::string text;
    for (size_t i = random() % 12; i > 0; --i) text += pieces[random() % pieces.size()];
    ASSERT_TRUE(matches_whole(generalise(text), text)) << text;
  }
}

TEST(PatternIndex, OffersEveryPatternThatMatches) {
  std::mt19937 random(1);
  const auto text_of = [&](std::string_view letters, size_t longest) {
    std::string text(random() % longest, ' ');
    for (char& c : text) c = letters[random() % letters.size()];
    return text;
  };
  std::vector<std::string> patterns;
  PatternIndex index;
  for (size_t i = 0; i < 300; ++i) index.add(patterns.emplace_back(text_of("aaabbb*", 14)), i);
  for (int round = 0; round < 300; ++round) {
    const std::string text = text_of("ab", 40);
    std::vector<size_t> found;
    index.find(text, found);
    const std::set<size_t> offered(found.begin(), found.end());
    for (size_t i = 0; i < patterns.size(); ++i) {
      ASSERT_TRUE(!matches_part(patterns[i], text) || offered.contains(i)) << patterns[i];
    }
  }
}

TEST(PatternIndex, OffersFewOfManySimilarPatterns) {
  const auto line = [](int size) { return "paddle.f(" + tensor_text(std::to_string(size)) + ")"; };
  PatternIndex index;
  for (int size = 0; size < 10'000; ++size) index.add(line(size), size);
  std::vector<size_t> found;
  index.find(line(4321), found);
  EXPECT_THAT(found, testing::Contains(4321));
  EXPECT_LT(found.size(), 100U);
}

TEST(Cause, FiguresDoNotSplitAGroupButWordsDo) {
  EXPECT_TRUE(same_cause(raised("bad shape [2, 3] (at /a/b.cc:1)"), raised("bad shape [7]")));
  EXPECT_FALSE(same_cause(raised("bad shape [2]"), raised("bad axis [2]")));
  EXPECT_FALSE(same_cause(raised("Oops\nCaused by A"), raised("Oops\nCaused by B")));
  EXPECT_TRUE(same_cause(wrong(), wrong(Kind::value, "output: 3 of 9 elements differ; worst")));
  EXPECT_FALSE(same_cause(wrong(Kind::value, "gradient of x: 1 of 2"),
                          wrong(Kind::value, "gradient of y: 1 of 2")));
}

TEST(Cause, CrashesAreToldApartByTheFunctionAtFault) {
  const auto in = [](const std::string& function) {
    return crashed("libc.so.6: abort\nlibphi.so: +0x12\nlibphi.so: void " + function + "(int)\n");
  };
  EXPECT_TRUE(same_cause(in("phi::A<float>"), in("phi::A<double>")));
  EXPECT_FALSE(same_cause(in("phi::A<float>"), in("phi::B<float>")));
}

TEST(Cause, ACorruptedHeapIsOneCauseWhereverItShows) {
  const Outcome first = crashed("libc.so.6: abort\nlibc.so.6: malloc\nlibphi.so: phi::A()\n");
  Outcome second = crashed("libc.so.6: __libc_free\nlibphi.so: phi::B()\n");
  second.stage = Stage::backward;
  second.message = "SIGABRT";
  EXPECT_TRUE(same_cause(first, second));
  EXPECT_FALSE(same_cause(first, crashed("libphi.so: phi::A()\nlibc.so.6: malloc\n")));
  Known known("k", known_file_for(groups_of({row_of("1", first)}), "why"));
  EXPECT_EQ(known.match(row_of("1", second)), "why");
  EXPECT_EQ(known.match(row_of("1", crashed("libc.so.6: abort\na.so: free_list()\n"))), "");
}

TEST(Cause, TheSiteIsNeitherALibraryHelperNorAReturnType) {
  EXPECT_EQ(crash_site("a.so: std::pair<int, int> std::f<int>()\nlibgomp.so.1: GOMP_parallel\n"
                       "a.so: std::vector<int> phi::F<a<b>, 2>::Add<int>(int)\n")
                .function,
            "phi::F<*>::Add");
  EXPECT_EQ(crash_site("a.so: +0x1\nlibpython3.so: PyObject_Call\n").function, "a.so");
}

TEST(Groups, AliasesShareOneAndTheWorstComeFirst) {
  Row alias = row_of(tensor_text("2"), wrong());
  alias.api = "paddle.Tensor.f";
  const auto groups =
      groups_of({row_of("1", wrong(Kind::precision)), row_of("2", raised("no")),
                 row_of(tensor_text("9"), wrong()), alias, row_of("3", crashed(""))});
  std::vector<std::string> titles(groups.size());
  std::transform(groups.begin(), groups.end(), titles.begin(),
                 [](const Group& group) { return title_of(group); });
  ASSERT_THAT(titles, ElementsAre(HasSubstr("crash"), HasSubstr("value"), HasSubstr("error"),
                                  HasSubstr("precision")));
  EXPECT_EQ(groups[1].count, 2);
  EXPECT_EQ(groups[1].smallest.id, alias.id);
}

TEST(Groups, EndlessMessagesMakeFewGroupsAndLoseNoRow) {
  Grouper grouper;
  for (int i = 0; i < 1000; ++i)
    grouper.add(row_of(std::to_string(i), raised(fmt::format("name_{}", i))));
  const auto groups = grouper.ranked();
  ASSERT_EQ(groups.size(), Grouper::kMostMessagesPerOperator + 1);
  EXPECT_EQ(groups[0].count, 1000 - Grouper::kMostMessagesPerOperator);
}

TEST(Contrast, NamesWhatThePassingCasesLack) {
  const auto contrast = [](const std::vector<std::string>& failing,
                           const std::vector<std::string>& passing, int times = 3) {
    std::vector<Row> rows;
    rows.reserve(failing.size() + passing.size());
    for (const std::string& arguments : failing) rows.push_back(row_of(arguments, raised("no")));
    for (const std::string& arguments : passing) {
      for (int i = 0; i < times; ++i) rows.push_back(row_of(arguments + std::string(i, ' ')));
    }
    return groups_of(rows).at(0).contrast;
  };
  const std::string single = tensor_text("2");
  const std::string wide = tensor_text("2", "float64");
  EXPECT_EQ(contrast({tensor_text("0"), tensor_text("3,0")}, {single}),
            "a zero dimension (none of 3 passing cases)");
  EXPECT_EQ(contrast({wide + ",p=1"}, {wide + ",p=2", single + ",p=1"}),
            "float64 and p=1 (none of 6 passing cases)");
  EXPECT_EQ(contrast({single + ",axis=-1", single + ",axis=-2"}, {single + ",axis=0"}),
            "axis negative (none of 3 passing cases)");
  EXPECT_EQ(contrast({tensor_text("500"), tensor_text("900")}, {single}),
            "500 input elements or more (none of 3 passing cases)");
  EXPECT_EQ(contrast({single}, {tensor_text("3")}), "");
  EXPECT_EQ(contrast({single}, {}), "");
  EXPECT_EQ(contrast({wide}, {single}, 2), "");
}

TEST(Known, AStartingFileAcceptsItsRowsAndNoOtherCaseOrCause) {
  const std::vector<Row> rows = {row_of(tensor_text("2"), raised("bad [2] \"x\": \\ \xc3\xa9")),
                                 row_of(tensor_text("3"), wrong()),
                                 row_of(tensor_text("4"), crashed("a.so: phi::A()\n"))};
  Known known("known.yaml", known_file_for(groups_of(rows), "why"));
  for (const Row& row : rows) EXPECT_EQ(known.match(row), "why");
  EXPECT_EQ(known.match(row_of(tensor_text("70"), wrong())), "");
  EXPECT_EQ(known.match(row_of(tensor_text("3", "float64"), wrong())), "");
  EXPECT_EQ(known.match(row_of(tensor_text("2"), raised("other"))), "");
  EXPECT_EQ(known.match(row_of(tensor_text("4"), crashed("a.so: phi::B()\n"))), "");
}

TEST(Known, OtherVerdictsAreAcceptedOnlyByName) {
  const Row row = row_of("1", {Verdict::unsupported});
  EXPECT_EQ(Known("k", "- {api: paddle.f, reason: r}").match(row), "");
  EXPECT_EQ(Known("k", "- {verdict: [unchecked, unsupported], reason: r}").match(row), "r");
}

TEST(Known, FaultsAreNamedWithTheirLine) {
  const std::vector<std::pair<std::string, std::string>> faults = {
      {"api: x", "k:1: expected a list"},
      {"- x", "k:1: expected an entry"},
      {"- reason: r", "k:1: this entry would accept everything"},
      {"- api: x\n  knd: value", "k:2: unknown key \"knd\""},
      {"- api: x\n  kind: valu", "k:2: kind: \"valu\" is not one of value,"},
      {"- api: x\n  message: ''", "k:2: message is empty"},
      {"- id: ab12", "k:1: id: \"ab12\" is not a row's id"},
      {"- api: []", "k:1: \"api\" needs a value"},
      {"- api: *abs", "needs quotes"},
      {"- {api: x, reason: r}\n---\n- {api: y, reason: r}", "k:3: expected one YAML document"}};
  for (const auto& fault : faults) {
    EXPECT_THAT(refusal([&] { return Known("k", fault.first); }), HasSubstr(fault.second));
  }
}

}  // namespace
}  // namespace opdiff
