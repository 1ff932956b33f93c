#include <fmt/format.h>
#include <gmock/gmock.h>

#include <random>

#include "base/hash.h"
#include "report/known.h"
#include "report/matrix.h"
#include "report/owners.h"

namespace opdiff {
namespace {

using testing::ElementsAre;

// A finding of paddle.f on float32, until it is told otherwise.
struct Seen {
  std::string api = "paddle.f";
  std::string check = "accuracy";
  std::string dtype = "float32";
  int size = 2;
  std::string more;
  Verdict verdict = Verdict::mismatch;
  std::optional<Kind> kind = Kind::value;
  Stage stage = Stage::forward;
  std::string message = "output: 1 of 2 elements differs";
  std::string variant;
  std::string fill;
  std::string stack;
  std::optional<Reason> reason;

  Row row() const {
    const std::string text = fmt::format("{}(Tensor([{}],\"{}\"), {})", api, size, dtype, more);
    Outcome outcome{verdict, verdict == Verdict::mismatch ? kind : std::nullopt, stage,
                    Side::subject, message};
    outcome.reason = reason;
    if (!stack.empty()) add_text_detail(outcome.details, "native_stack", stack);
    if (Outcome total; !variant.empty() && !add_variant(total, outcome, variant)) outcome = total;
    if (!fill.empty()) blame_fill(outcome, fill);
    return {row_id(hash_bytes(text), check), text, api, api, check, "cpu", outcome};
  }
};

std::vector<Group> causes_of(const std::vector<Seen>& all) {
  Grouper grouper(true);
  for (const Seen& one : all) grouper.add(one.row());
  return grouper.ranked();
}

bool together(const Seen& a, const Seen& b) { return causes_of({a, b}).size() == 1; }

Seen crash_in(const std::string& api, const std::string& stack,
              const std::string& signal = "SIGSEGV") {
  return {.api = api, .verdict = Verdict::crash, .message = "killed by " + signal, .stack = stack};
}

std::string paddle_stack(std::string_view innermost, std::string_view entry) {
  return fmt::format(
      "libphi.so: +0x1\nlibphi.so: void phi::{}(int)\nlibphi.so: paddle::experimental::{}(int)\n",
      innermost, entry);
}

Seen error_in(const std::string& api, const std::string& message, Stage stage = Stage::forward) {
  return {.api = api, .verdict = Verdict::error, .stage = stage, .message = message};
}

TEST(Causes, ACrashInOneKernelIsOneCauseWhoeverCallsIt) {
  const Seen pca = crash_in("paddle.pca", paddle_stack("QrGradKernel<float>", "qr_grad"));
  Seen svd = crash_in("paddle.svd", paddle_stack("QrGradKernel<double>", "qr_grad"));
  svd.check = "second_order";
  svd.stage = Stage::backward;
  svd.fill = "zeros/0/a zero";
  const std::vector<Group> groups = causes_of({pca, svd});
  ASSERT_EQ(groups.size(), 1U);
  EXPECT_EQ(title_of(groups[0]), "paddle.pca and 1 other operator: crash in forward");
  EXPECT_EQ(reach_of(groups[0]), "in paddle.svd; under second_order; with the fills zeros");
  EXPECT_FALSE(together(pca, crash_in("paddle.pca", pca.stack, "SIGFPE")));
  EXPECT_FALSE(together(pca, crash_in("paddle.pca", paddle_stack("CalMatDims", "qr_grad"))));
}

TEST(Causes, AHelperOrALibraryOnTheStackJoinsNoOperators) {
  EXPECT_FALSE(together(crash_in("paddle.a", paddle_stack("DenseTensor::Resize", "solve_grad")),
                        crash_in("paddle.b", paddle_stack("DenseTensor::Resize", "prelu_grad"))));
  for (const char* stack :
       {"libffi.so: ffi_call\n", "libc.so.6: malloc\nlibt.so: at::native::mm(int)\n", "",
        "libt.so: at::native::copy_(int)\nlibt.so: at::_ops::copy_::call(int)\n"}) {
    EXPECT_FALSE(together(crash_in("torch.a", stack), crash_in("torch.b", stack))) << stack;
    EXPECT_TRUE(together(crash_in("torch.a", stack), crash_in("torch.Tensor.a_", stack))) << stack;
  }
}

TEST(Causes, ErrorsMeetAtAKernelsLineOrAnInnerOperator) {
  const auto at = [](std::string_view place) {
    return fmt::format("ValueError: (InvalidArgument) bad 3\n  [Hint: no.] (at /p/paddle/{})",
                       place);
  };
  const auto shared = [](const std::string& message, Stage stage = Stage::forward) {
    return together(error_in("paddle.a", message, stage), error_in("paddle.b", message, stage));
  };
  EXPECT_TRUE(shared(at("phi/kernels/impl/pow_grad_impl.h:331"), Stage::backward));
  EXPECT_TRUE(shared(at("phi/kernels/cpu/roll_kernel.cc:5")));
  EXPECT_FALSE(together(error_in("paddle.a", at("phi/kernels/x.cc:1")),
                        error_in("paddle.b", at("phi/kernels/x.cc:2"))));
  EXPECT_FALSE(shared(at("phi/core/device_context.cc:147")));
  EXPECT_FALSE(shared(at("phi/kernels/funcs/common_shape.h:84")));
  EXPECT_FALSE(shared(at("phi/kernels/impl/matmul_kernel_impl.h:9"), Stage::backward));
  EXPECT_TRUE(shared(
      "RuntimeError: n > 0 INTERNAL ASSERT FAILED at \"/p/aten/src/ATen/native/A.cpp\":7, please"));
  EXPECT_TRUE(
      shared("SystemError: <built-in function roll> returned\nCaused by TypeError: only 0-d"));
  EXPECT_TRUE(shared("RuntimeError: linalg.svd: no convergence"));
  EXPECT_FALSE(shared("TypeError: concat(): argument 'x' must be a list"));
  EXPECT_FALSE(shared("ValueError: shape: no good"));
}

TEST(Causes, AnErrorIsTheSameUnderAnyCheckVariantAndFill) {
  Seen other = error_in("paddle.f", "ValueError: bad size 7", Stage::backward);
  other.check = "layout";
  other.variant = "strided tensors";
  other.fill = "special/0/NaN in x";
  EXPECT_TRUE(together(error_in("paddle.f", "ValueError: bad size 2"), other));
  EXPECT_FALSE(together(error_in("paddle.f", "ValueError: bad axis 2"), other));
}

TEST(Causes, SpellingsShareANameAndHomonymsDoNot) {
  for (const char* api :
       {"torch.linalg.det", "torch.Tensor.det", "torch.ops.aten._linalg_det.default"}) {
    EXPECT_EQ(common_name(api), "torch.det");
  }
  EXPECT_EQ(common_name("paddle.Tensor.__rmod__"), common_name("paddle.remainder_"));
  EXPECT_NE(common_name("paddle.sparse.add"), common_name("paddle.add"));
  EXPECT_NE(common_name("torch.Tensor.unfold"), common_name("torch.nn.functional.unfold"));
}

TEST(Causes, AWrongResultIsOneCauseAcrossDtypesIfPlainFloatsShowIt) {
  EXPECT_EQ(causes_of({{},
                       {.dtype = "float16"},
                       {.dtype = "complex64"},
                       {.dtype = "int32"},
                       {.dtype = "float64", .kind = Kind::nonfinite}})
                .size(),
            1U);
  EXPECT_FALSE(together({.dtype = "float16"}, {.dtype = "complex64"}));
  EXPECT_FALSE(together({}, {.size = 0}));
  EXPECT_FALSE(together({}, {.api = "paddle.g"}));
}

TEST(Causes, AFaultOfOneAttributeDoesNotSwallowAFaultOfOneDtype) {
  std::vector<Seen> all;
  for (int size = 1; size <= 8; ++size) all.push_back({.size = size, .more = "ceil=True"});
  all.push_back({.dtype = "float16", .more = "ceil=True"});
  all.push_back({.dtype = "complex64", .more = "ceil=False"});
  const std::vector<Group> groups = causes_of(all);
  ASSERT_EQ(groups.size(), 2U);
  EXPECT_EQ(groups[0].cases, 9);
  EXPECT_EQ(groups[1].symptom.variant, "complex input");
}

TEST(Causes, ChecksMeetWhereTheSameCasesFailAndOneFollowsFromTheOther) {
  const Seen backward{.stage = Stage::backward, .message = "gradient of x: 1 of 2"};
  const Seen slope{
      .check = "gradient", .stage = Stage::backward, .message = "gradient of x gives 3"};
  const std::vector<Group> groups = causes_of({slope, backward, {.check = "forward_mode"}});
  ASSERT_EQ(groups.size(), 1U);
  EXPECT_EQ(std::tuple(groups[0].cases, groups[0].count, groups[0].smallest.check),
            std::tuple(1, 3, "accuracy"));
  EXPECT_FALSE(together(backward, {.check = "gradient", .size = 9, .stage = Stage::backward}));
  EXPECT_TRUE(
      together({.check = "second_order", .stage = Stage::backward}, {.check = "forward_mode"}));
  // A result that is always wrong in the same way agrees with itself.
  EXPECT_FALSE(together({}, {.check = "layout", .variant = "strided tensors"}));
  EXPECT_EQ(causes_of({{}, {.check = "layout"}, {.check = "stable"}}).size(), 1U);
  EXPECT_FALSE(together({.kind = Kind::precision}, {.check = "gradient"}));
}

TEST(Causes, FamiliesThatTryOneWeaknessAreOneCause) {
  const Seen scaled{.kind = Kind::nonfinite, .fill = "scaled/0/x scaled by 100"};
  const Seen zeros{.fill = "zeros/0/a zero in each slice of x along axis 0"};
  EXPECT_TRUE(together(scaled, {.size = 5, .fill = "offset/0/a mean of 1024 in x"}));
  EXPECT_TRUE(together(scaled, {.fill = "sums/0/large", .reason = Reason::extreme_scale}));
  EXPECT_TRUE(together(zeros, {.size = 5, .fill = "special/1/zero in element 0 of x"}));
  EXPECT_TRUE(together(zeros, {.fill = "special/0/edge values"}));
  EXPECT_FALSE(together(zeros, {.kind = Kind::nonfinite, .fill = "special/0/edge values"}));
  EXPECT_FALSE(together(scaled, {.fill = "signs/0/no positive value in x"}));
  EXPECT_FALSE(together(scaled, zeros));
  EXPECT_TRUE(together(scaled, {.stage = Stage::backward, .fill = "offset/0/a mean of 1024 in x"}));
  EXPECT_TRUE(together({.kind = Kind::precision},
                       {.fill = "scalars/0/p=1e60", .reason = Reason::extreme_scale}));
  EXPECT_FALSE(together({.kind = Kind::precision}, scaled));
  // It adds nothing on a case that is wrong anyway, and is news on one that is not.
  EXPECT_TRUE(together({}, scaled));
  EXPECT_FALSE(together({.size = 5}, scaled));
}

TEST(Causes, PaddleIgnoresTheStridesOfOutInOnePlaceAndPyTorchInEachKernel) {
  const auto out = [](const char* api, const char* variant) {
    return Seen{.api = api, .check = "forms", .variant = variant};
  };
  EXPECT_TRUE(together(out("paddle.a", "a strided out="), out("paddle.b", "a transposed out=")));
  EXPECT_TRUE(together(out("torch.a", "a strided out="), out("torch.a", "a transposed out=")));
  EXPECT_FALSE(together(out("torch.a", "a strided out="), out("torch.b", "a strided out=")));
  EXPECT_FALSE(together(out("paddle.a", "a strided out="), out("paddle.a", "out=x")));
  EXPECT_TRUE(together(out("paddle.a", "out=y"), out("paddle.a", "out=x")));
}

std::vector<Seen> assorted_findings() {
  return {{.api = "paddle.slight", .kind = Kind::precision},
          {.api = "paddle.edge", .fill = "ties/0/equal"},
          {.api = "paddle.edge", .size = 3, .fill = "neighbours/0/near"},
          {.api = "paddle.view", .check = "layout"},
          {.dtype = "float16"},
          {},
          {.check = "gradient", .stage = Stage::backward},
          error_in("paddle.raises", "ValueError: no"),
          crash_in("paddle.lone", paddle_stack("A", "a")),
          crash_in("paddle.x", paddle_stack("B", "b")),
          crash_in("paddle.y", paddle_stack("B", "b"))};
}

TEST(Causes, TheMostHarmfulComeFirstInWhateverOrderTheyWereFound) {
  std::vector<Seen> all = assorted_findings();
  std::mt19937 random(1);
  for (int round = 0; round < 30; ++round) {
    std::ranges::shuffle(all, random);
    std::vector<std::string> found;
    for (const Group& group : causes_of(all))
      found.push_back(fmt::format("{} {}", group.smallest.api.substr(7), group.count));
    ASSERT_THAT(found, ElementsAre(testing::AnyOf("x 2", "y 2"), "lone 1", "f 3", "view 1",
                                   "edge 2", "raises 1", "slight 1"));
  }
}

TEST(Causes, EachRowSaysWhetherItsCauseIsNew) {
  Grouper grouper;
  const auto add = [&](const Seen& seen) {
    const Sighting sighting = grouper.add(seen.row());
    return std::tuple(sighting.new_cause, sighting.new_symptom, sighting.count);
  };
  EXPECT_EQ(add({}), std::tuple(true, true, 1));
  EXPECT_EQ(add({.size = 3}), std::tuple(false, false, 2));
  EXPECT_EQ(add({.dtype = "float16"}), std::tuple(false, true, 3));
  EXPECT_EQ(add({.check = "gradient"}), std::tuple(false, true, 4));
  EXPECT_EQ(add({.size = 7, .fill = "ties/0/equal"}), std::tuple(true, true, 1));
}

TEST(Causes, AKnownFileAcceptsEachSymptomOfAGroupAndNoOtherFill) {
  Known known("k", known_file_for(causes_of(assorted_findings()), "why"));
  for (const Seen& seen : assorted_findings()) EXPECT_EQ(known.match(seen.row()), "why");
  EXPECT_EQ(known.match(Seen{.api = "paddle.edge", .fill = "neighbours/0/near"}.row()), "");
}

TEST(Headline, IsNeverTakenFromWhatFollowsTheSubjectsOwnWords) {
  const std::string chain = "A: outer\nCaused by B: inner";
  EXPECT_EQ(headline(Outcome{.verdict = Verdict::error, .message = chain}), "B: inner");
  EXPECT_EQ(headline(Outcome{.verdict = Verdict::crash, .message = "SIGABRT\nanything\n" + chain}),
            "SIGABRT");
  Outcome both{.verdict = Verdict::invalid,
               .side = Side::both,
               .message = chain + "\nC: theirs\nCaused by D"};
  EXPECT_EQ(headline(both), "A: outer");
  add_text_detail(both.details, "subject_error", chain);
  EXPECT_EQ(headline(both), "B: inner");
}

TEST(Matrix, OnlyAnIndependentPassWorks) {
  const auto standing = [](const std::vector<Outcome>& outcomes, const char* check = "accuracy") {
    Matrix matrix;
    for (const Outcome& outcome : outcomes)
      matrix.add({.text = "f()", .api = "f", .check = check, .outcome = outcome});
    return matrix.operators().at("f").begin()->second.standing();
  };
  const Outcome judged{.reference = "exact"};
  EXPECT_EQ(standing({judged, {Verdict::invalid}, {Verdict::unchecked}}), Standing::works);
  EXPECT_EQ(standing({{.reference = "subject"}, {}}), Standing::consistent);
  EXPECT_EQ(standing({{.verdict = Verdict::unchecked, .reference = "exact"}}), Standing::unchecked);
  EXPECT_EQ(standing({{.verdict = Verdict::crash, .side = Side::reference}}), Standing::unchecked);
  EXPECT_EQ(standing({judged, {Verdict::flaky}}), Standing::wrong);
  EXPECT_EQ(standing({judged, {Verdict::unsupported}}), Standing::partial);
  EXPECT_EQ(standing({{Verdict::unsupported}}), Standing::missing);
  EXPECT_EQ(standing({{Verdict::unsupported}}, "second_order"), Standing::lacking);
}

}  // namespace
}  // namespace opdiff
