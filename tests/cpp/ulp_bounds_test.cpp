#include <arb_hypgeom.h>
#include <gtest/gtest.h>

#include <bit>
#include <cfloat>

#include "exact/ball.h"
#include "ulp/asking.h"
#include "ulp/encloser.h"
#include "ulp_functions.h"

namespace opdiff::screening {
namespace {

using exact::Quad;

// Zeros, poles, thresholds and the ends of the range, for one operator or another.
constexpr std::array kRunStarts = {1e-42F, 3e-38F,     1e-20F,  1e-8F, 0.0019F,  0.3F,
                                   0.5F,   0.7517915F, 0.9999F, 1.0F,  1.27846F, 1.5707964F,
                                   3.0F,   3.1415927F, 13.1F,   20.0F, 88.72F,   103.0F,
                                   1e4F,   1e7F,       1e20F,   3e38F};

uint32_t run_around(float x) { return std::bit_cast<uint32_t>(x) / kChunk * kChunk; }

// Whether the enclosure says enough to spare the reference.
bool expect_enclosed(const Enclosures& all, int i, Quad value, double slack) {
  const double lead = all.lead[i], radius = all.radius[i];
  if (std::isinf(radius)) return false;
  const double size = std::max<double>(std::abs(lead + all.rest[i]), FLT_MIN);
  if (std::isnan(lead)) {
    EXPECT_TRUE(exact::quad::isnan(value));
  } else if (std::abs(lead) == kBeyondFloats && radius == 0) {
    EXPECT_FALSE(value / lead < 1);
  } else {
    const auto distance = static_cast<double>(exact::quad::fabs(value - lead - all.rest[i]));
    EXPECT_LE(distance, radius + size * slack) << "of " << static_cast<double>(value);
  }
  return !(radius > size * 0x1p-36);
}

// Over runs and at single points. Gives the share of narrow enclosures.
double expect_holds(
    const Formula& formula, double slack,
    const std::function<std::vector<ExactNumber>(std::span<const ExactQuestion>)>& truth) {
  constexpr std::array kPlaces = {0, 511, kChunk - 1};
  std::vector<ExactQuestion> questions;
  for (const float sign : {1.0F, -1.0F}) {
    for (const float x : kRunStarts) {
      for (const int i : kPlaces)
        questions.push_back({{std::bit_cast<float>(run_around(sign * x) + i)}});
    }
  }
  questions.insert(questions.end(), kPlaces.size(), {{NAN}});
  const std::vector<ExactNumber> values = truth(questions);
  Encloser encloser(formula);
  const auto run = std::make_unique<Enclosures>(), point = std::make_unique<Enclosures>();
  int narrow = 0;
  for (size_t k = 0; k < questions.size(); ++k) {
    const std::vector<double> x = {questions[k].at[0]};
    if (formula.is_derivative && std::isnan(x[0])) continue;
    SCOPED_TRACE(x[0]);
    if (k % kPlaces.size() == 0) encloser.enclose_run(run_around(static_cast<float>(x[0])), *run);
    narrow += expect_enclosed(*run, kPlaces[k % kPlaces.size()], values[k][0], slack) ? 1 : 0;
    encloser.enclose_points({&x, 1}, *point);
    expect_enclosed(*point, 0, values[k][0], slack);
  }
  return narrow / static_cast<double>(questions.size());
}

Formula formula_of(const NamedFunction& function) {
  const std::optional<Formula> formula = formula_from(function.trace());
  if (!formula) throw std::logic_error("no formula for " + function.name);
  return *formula;
}

TEST(UlpBounds, HoldArbsValues) {
  using Function = void (*)(arb_ptr, arb_srcptr, slong);
  const std::pair<const char*, Function> functions[] = {
      {"exp", arb_exp},     {"expm1", arb_expm1},     {"log", arb_log},
      {"log1p", arb_log1p}, {"sqrt", arb_sqrt},       {"sin", arb_sin},
      {"cos", arb_cos},     {"atan", arb_atan},       {"tanh", arb_tanh},
      {"tan", arb_tan},     {"erf", arb_hypgeom_erf}, {"erfc", arb_hypgeom_erfc}};
  exact::Context context{.limit = INT64_MAX};
  const exact::ContextScope scope(context);
  for (const auto& [name, f] : functions) {
    SCOPED_TRACE(name);
    const NamedFunction function{name};
    const ExactAsker reference(function, function.dtypes);
    const auto by_arb = [&, f = f](std::span<const ExactQuestion> questions) {
      // Arb has no NaN and no infinity.
      std::vector<ExactNumber> values = reference.answers(questions);
      for (size_t i = 0; i < values.size(); ++i) {
        const bool is_plain = exact::quad::isfinite(values[i][0]) && values[i][0] != 0;
        if (is_plain) values[i][0] = exact::enclosed(f, questions[i].at[0]);
      }
      return values;
    };
    expect_holds(formula_of(function), 0x1p-105, by_arb);
  }
}

TEST(UlpBounds, HoldTheReferencesValuesAndSlopes) {
  std::vector<NamedFunction> functions = {{"add", {0.1, 3}},
                                          {"rsub", {1, 1}},
                                          {"mul", {0.1}},
                                          {"div", {3}},
                                          {"pow", {3}},
                                          {"pow", {-2}},
                                          {"pow", {1.7}},
                                          {"pow", {11}},
                                          {"clamp", {-0.3, 2}},
                                          {"hardtanh", {-1, 2}},
                                          {"threshold", {0.4, 7}},
                                          {"leaky_relu", {0.01}},
                                          {"elu", {1.5, 2, 0.5}},
                                          {"celu", {1.5}},
                                          {"softplus", {2, 20}},
                                          {"hardshrink", {0.4}},
                                          {"softshrink", {0.4}},
                                          {"gelu", {}, "none"},
                                          {"gelu", {}, "tanh"},
                                          {"logit", {0.1}},
                                          {"hypot", {2}},
                                          {"atan2", {-2}},
                                          {"logaddexp", {0.4}},
                                          {"fmax", {0.4}},
                                          {"fmin", {0.4}},
                                          {"maximum", {0.4}},
                                          {"minimum", {0.4}}};
  std::istringstream plain(
      "neg reciprocal square sqrt rsqrt deg2rad rad2deg abs sign floor ceil trunc round frac exp "
      "exp2 expm1 log log2 log10 log1p special_entr sigmoid logit erf erfc special_ndtr sin cos "
      "tan "
      "asin acos atan sinh cosh tanh asinh acosh atanh relu relu6 selu silu mish hardsigmoid "
      "hardswish log_sigmoid nan_to_num functional.tanhshrink functional.softsign sinc lgamma "
      "digamma erfinv special_ndtri special_erfcx special_log_ndtr i0 special_i1 special_i0e "
      "special_i1e");
  for (std::string name; plain >> name;) functions.push_back({name});

  for (const NamedFunction& function : functions) {
    const ExactAsker reference(function, function.dtypes);
    for (const int operand : {-1, 0}) {
      SCOPED_TRACE(function.name + (operand < 0 ? "" : "'"));
      const auto truth = [&](std::span<const ExactQuestion> asked) {
        std::vector<ExactQuestion> questions(asked.begin(), asked.end());
        for (ExactQuestion& question : questions) question.operand = operand;
        return reference.answers(questions);
      };
      const Formula formula = formula_of(function);
      // The reference rounds too, and cancels a little. Up to six of the runs touch a pole.
      EXPECT_GT(expect_holds(operand < 0 ? formula : derivative(formula, 0), 0x1p-80, truth), 0.85);
    }
  }
}

TEST(UlpBounds, KnowNoOperatorThatTheyDoNotDefine) {
  EXPECT_FALSE(formula_from(NamedFunction{"special_bessel_j0"}.trace()));
  EXPECT_FALSE(formula_from(NamedFunction{"div", {3}, "floor"}.trace()));
  EXPECT_FALSE(formula_from(NamedFunction{"round", {2}}.trace()));
  EXPECT_FALSE(formula_from(Json()));
}

}  // namespace
}  // namespace opdiff::screening
