// second_order, forward_mode, forms and dynamic pass a sound framework, and fail a spoilt one.
#include <gmock/gmock.h>

#include <cmath>
#include <set>

#include "fake_framework.h"
#include "support.h"

namespace opdiff {
namespace {

using testing::HasSubstr;

// One element of one result of a derivative's pass.
struct SpoiltTerm {
  const Launch& launch;
  size_t result;
  double x;
  double& value;

  size_t order() const { return launch.arrangement.tensors.size(); }
};

class Results : public Execution {
 public:
  Gradients backward(const Gradients&) override { return {}; }
  Tensor input(size_t) override { return {}; }
};

// Of x * w, or of whatever `spoil` makes of it.
class FakeDerivatives : public Backend {
 public:
  explicit FakeDerivatives(std::string role) { name = std::move(role); }

  std::unique_ptr<Execution> forward(const Case&, const Launch& launch) override {
    const auto& rows = launch.arrangement.tensors;
    const Tensor& first = launch.inputs[0];
    const auto given = [&](size_t row, size_t i, int64_t k) {
      const bool there = row < rows.size() && i < rows[row].size() && rows[row][i];
      return there ? element(*rows[row][i], k).real() : 0;
    };
    std::vector<std::vector<double>> results(name == "gradients" && !rows.empty() ? 3 : 1);
    for (int64_t k = 0; k < first.size(); ++k) {
      const double x = element(first, k).real();
      const double w = element(launch.inputs[1], k).real();
      const std::array a = {given(0, 0, k), given(0, 1, k)};
      const std::array b = {given(1, 0, k), given(1, 1, k)};
      const std::array tangents = {x * w, a[0] * w + a[1] * x, a[0] * b[1] + a[1] * b[0]};
      const std::array once = {x * w, a[0] * w, a[0] * x};
      const std::array twice = {b[0] * w + b[1] * x, a[0] * b[1], a[0] * b[0]};
      for (size_t r = 0; r < results.size(); ++r) {
        const double value = name == "tangents" ? tangents[rows.size()]
                             : rows.size() < 2  ? once[r]
                                                : twice[r];
        spoil({launch, r, x, results[r].emplace_back(value)});
      }
    }
    auto execution = std::make_unique<Results>();
    execution->structure = "_";
    for (const std::vector<double>& numbers : results) {
      execution->outputs.push_back(
          {Output::tensor, "", from_numbers(first.dtype, first.shape, numbers), true});
    }
    return execution;
  }

  std::function<void(const SpoiltTerm&)> spoil = [](const SpoiltTerm&) {};
};

class FurtherChecks : public testing::Test, public FakeFramework {
 protected:
  std::string verdict(std::string_view check, std::string_view line = kLine) {
    last = run(check, line);
    std::string text(name_of(last.verdict));
    if (last.kind) text.append(" ").append(name_of(*last.kind));
    return text;
  }

  Backend& backend(std::string_view role) override {
    if (role == "tangents") return tangents;
    return role == "gradients" ? gradients : FakeFramework::backend(role);
  }

  std::vector<Form> forms() override { return spellings; }

  static void off(const Launch&, Product& product) { product.value *= 1.001; }
  static auto raising(Refusal::Reason reason) {
    return [=](const auto&...) { throw Refusal(reason, "no"); };
  }

  FakeDerivatives tangents{"tangents"};
  FakeDerivatives gradients{"gradients"};
  std::vector<Form> spellings = {{.name = "times", .is_lines = true, .may_take_out = true},
                                 {.name = "method"},
                                 {.name = "times_", .writes = true, .takes_view = true}};
  Outcome last;
};

TEST_F(FurtherChecks, SecondOrderJudgesTheInputsAndTheOutputsGradient) {
  EXPECT_EQ(verdict("second_order"), "pass");
  EXPECT_EQ(last.gradients_compared, 9);
  const std::array names = {"gradient of the gradient of output", "second gradient of x",
                            "second gradient of w"};
  for (size_t result = 0; result < names.size(); ++result) {
    gradients.spoil = [=](const SpoiltTerm& term) {
      if (term.order() == 2 && term.result == result) term.value *= 1.0001;
    };
    EXPECT_EQ(verdict("second_order"), "mismatch value");
    EXPECT_THAT(last.message, testing::StartsWith(names[result]));
    EXPECT_EQ(last.stage, Stage::backward);
  }
}

TEST_F(FurtherChecks, AWrongGradientWithItsOwnDerivativeFailsUnlessItIsTheConvention) {
  gradients.spoil = [](const SpoiltTerm& term) { term.value *= term.result > 0 ? 2 : 1; };
  EXPECT_EQ(verdict("second_order"), "unchecked");
  gradients.spoil = [](const SpoiltTerm& term) {
    if (term.result > 0 || term.order() == 2) term.value *= 2;
  };
  const auto doubled = [](const Launch&, Product& product) {
    product.by_x *= 2;
    product.by_w *= 2;
  };
  kernels["subject"].spoil = doubled;
  EXPECT_EQ(verdict("second_order"), "mismatch value");
  kernels["reference"].spoil = doubled;
  EXPECT_EQ(verdict("second_order"), "skipped");
}

TEST_F(FurtherChecks, ForwardModeJudgesBothOrders) {
  EXPECT_EQ(verdict("forward_mode"), "pass");
  for (const size_t order : {1, 2}) {
    tangents.spoil = [=](const SpoiltTerm& term) {
      term.value *= term.order() == order ? 1.0001 : 1;
    };
    EXPECT_EQ(verdict("forward_mode"), "mismatch value");
    EXPECT_THAT(last.message, HasSubstr(order == 1 ? "tangent of output" : "of the tangent"));
  }
}

TEST_F(FurtherChecks, EachInputAlsoMovesAlone) {
  tangents.spoil = [](const SpoiltTerm& term) {
    if (term.order() == 1 && !term.launch.arrangement.tensors[0][0]) term.value = 0;
  };
  EXPECT_EQ(verdict("forward_mode"), "mismatch value");
  EXPECT_THAT(last.message, HasSubstr("with only w moving"));
}

TEST_F(FurtherChecks, TheLinesOwnDtypeMustAgreeWithFloat64) {
  tangents.spoil = [](const SpoiltTerm& term) {
    if (term.order() == 1 && !term.launch.widened) term.value *= 1.01;
  };
  EXPECT_EQ(verdict("forward_mode"), "mismatch value");
  EXPECT_THAT(last.message, HasSubstr("differs from float64"));
}

TEST_F(FurtherChecks, ADerivativeThatIsNotImplementedIsUnsupported) {
  const auto lacking = [](size_t order, Refusal::Reason reason) {
    return [=](const SpoiltTerm& term) {
      if (term.order() >= order) throw Refusal(reason, "none");
    };
  };
  gradients.spoil = lacking(2, Refusal::no_derivative);
  EXPECT_EQ(verdict("second_order"), "unsupported");
  gradients.spoil = lacking(2, Refusal::raised);
  EXPECT_EQ(verdict("second_order"), "error");
  tangents.spoil = lacking(1, Refusal::no_derivative);
  EXPECT_EQ(verdict("forward_mode"), "unsupported");
  tangents.spoil = lacking(2, Refusal::no_derivative);
  EXPECT_EQ(verdict("forward_mode"), "pass");
  EXPECT_THAT(last.message, HasSubstr("not judged for tangents of tangents: none"));
}

TEST_F(FurtherChecks, EdgeValuesJudgeASmoothPointAndNoKink) {
  settings.edge_values = true;
  EXPECT_EQ(verdict("second_order"), "pass");
  gradients.spoil = [](const SpoiltTerm& term) {
    if (term.order() == 2 && term.x == 0) term.value = NAN;
  };
  EXPECT_EQ(verdict("second_order"), "mismatch nonfinite");
  EXPECT_THAT(last.message, HasSubstr("x = 0"));

  // |x| w, with any slope at 0.
  tangents.spoil = [](const SpoiltTerm& term) {
    term.value *= term.x == 0 ? 0.3 : term.x < 0 ? -1 : 1;
  };
  EXPECT_EQ(verdict("forward_mode"), "pass") << last.message;
}

TEST_F(FurtherChecks, ADtypeMayChooseItsOwnSigns) {
  tangents.spoil = [](const SpoiltTerm& term) { term.value *= term.launch.widened ? 1 : -1; };
  EXPECT_EQ(verdict("forward_mode"), "pass");
}

TEST_F(FurtherChecks, ACallThatIsSmoothNowhereIsUnchecked) {
  tangents.spoil = [](const SpoiltTerm& term) { term.value += std::sin(1e13 * term.value); };
  EXPECT_EQ(verdict("forward_mode"), "unchecked");
}

TEST_F(FurtherChecks, EveryFormIsComparedWithTheLines) {
  EXPECT_EQ(verdict("forms"), "pass");
  const std::map<std::string, std::string> variants = {
      {"call:method", "method"},
      {"call:times_", "times_"},
      {"view:times_", "times_ on a view"},
      {"out:times", "out="},
      {"out_strided:times", "a strided out="},
      {"out_transposed:times", "a transposed out="},
      {"out_1:times", "out=w"}};
  for (const auto& [backend, variant] : variants) {
    kernels["form:" + backend].spoil = off;
    EXPECT_EQ(verdict("forms"), "mismatch value");
    EXPECT_EQ(text_detail(last.details, "variant"), variant);
    kernels["form:" + backend] = {};
  }
  kernels["form:call:times_"].spoil = [](const Launch&, Product& product) { product.by_w = 0; };
  EXPECT_EQ(verdict("forms"), "mismatch value");
  EXPECT_EQ(last.stage, Stage::backward);
}

TEST_F(FurtherChecks, AFormMayRefuseAndThenEarnsNothing) {
  kernels["form:out:times"].on_forward = raising(Refusal::raised);
  kernels["form:call:times_"].on_backward = raising(Refusal::raised);
  EXPECT_EQ(verdict("forms"), "pass");
  EXPECT_EQ(last.message, "forms: method, times_, times_ on a view");
  kernels["form:call:times_"].spoil = off;
  EXPECT_EQ(verdict("forms"), "mismatch value");
  spellings.resize(1);
  EXPECT_EQ(verdict("forms"), "skipped");
}

TEST_F(FurtherChecks, DynamicRunsOneGraphAtSeveralSizes) {
  std::set<Shape> seen;
  FakeKernel& graph = kernels["dynamic"];
  graph.on_forward = [&](const Case&, const Launch& launch) {
    EXPECT_EQ(launch.arrangement.open_shapes, std::vector(2, Shape{-1, -1}));
    seen.insert(launch.inputs[0].shape);
  };
  EXPECT_EQ(verdict("dynamic"), "pass");
  EXPECT_EQ(seen, (std::set<Shape>{{6, 7}, {7, 8}, {3, 3}, {29, 31}}));
  EXPECT_EQ(text_detail(last.details, "sizes"), "4");

  graph.spoil = [](const Launch& launch, Product& product) {
    product.by_x *= double(launch.inputs[0].size()) / 42;
  };
  EXPECT_EQ(verdict("dynamic"), "mismatch value");
  EXPECT_THAT(last.message, HasSubstr("at the shapes [7, 8], [7, 8]"));

  graph.spoil = [](const Launch& launch, Product& product) {
    if (launch.inputs[0].size() != 42 && std::isnan(product.value)) product.value = 0;
  };
  EXPECT_EQ(verdict("dynamic"), "pass");
  settings.edge_values = true;
  EXPECT_EQ(verdict("dynamic"), "mismatch nonfinite");
}

TEST_F(FurtherChecks, DynamicOpensOnlyWhatMayChangeAndNeedsOneGraph) {
  const auto needing = [](size_t axis, int64_t extent, Refusal::Reason reason) {
    return [=](const Case&, const Launch& launch) {
      if (launch.inputs[0].shape[axis] != extent) throw Refusal(reason, "no");
    };
  };
  kernels["host_reference"].on_forward = needing(0, 6, Refusal::raised);
  EXPECT_EQ(verdict("dynamic"), "pass");
  EXPECT_THAT(last.message, HasSubstr("4 sizes of [6, -1]"));
  kernels["dynamic"].on_forward = needing(1, 7, Refusal::no_reference);
  EXPECT_EQ(verdict("dynamic"), "unchecked");
  kernels["host_reference"] = {};
  EXPECT_EQ(verdict("dynamic"), "pass");
  EXPECT_THAT(last.message, HasSubstr("4 sizes of [-1, 7]"));
  kernels["dynamic"].on_forward = needing(1, 7, Refusal::raised);
  EXPECT_EQ(verdict("dynamic"), "error");
}

TEST_F(FurtherChecks, CompiledMustRefuseWhatEagerRightlyRefuses) {
  FakeKernel& eager = kernels["subject"];
  eager.on_forward = raising(Refusal::raised);
  EXPECT_EQ(verdict("compiled"), "error");
  kernels["reference"].on_forward = raising(Refusal::raised);
  EXPECT_EQ(verdict("compiled"), "mismatch accepted");
  eager.on_forward = raising(Refusal::unsupported);
  EXPECT_EQ(verdict("compiled"), "mismatch accepted");
  eager.on_forward = [](const Case&, const Launch& launch) {
    if (!launch.widened) throw Refusal(Refusal::unsupported, "no kernel for so narrow a float");
  };
  EXPECT_EQ(verdict("compiled"), "unsupported");
  eager.on_forward = kernels["compiled"].on_forward = raising(Refusal::raised);
  EXPECT_EQ(verdict("compiled"), "invalid");
}

TEST_F(FurtherChecks, LayoutCoversChannelsLast) {
  const char* line = R"(fake.times(Tensor([2,3,4,5],"float32"), Tensor([2,3,4,5],"float32"), 0))";
  EXPECT_EQ(verdict("layout", line), "pass");
  kernels["subject"].spoil = [](const Launch& launch, Product& product) {
    if (launch.inputs[0].strides == Shape{60, 1, 15, 3}) product.value = 0;
  };
  EXPECT_EQ(verdict("layout", line), "mismatch value");
  EXPECT_THAT(last.message, HasSubstr("with channels-last tensors"));
}

}  // namespace
}  // namespace opdiff
