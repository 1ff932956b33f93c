#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <set>

#include "case/parser.h"
#include "sweep/flat.h"
#include "sweep/request.h"
#include "sweep/search.h"
#include "tensor/access.h"

namespace opdiff {
namespace {

InputSpace space_of(const std::string& tensors, bool all_pairs = false) {
  return {parse_case("torch.f(" + tensors + ")"), all_pairs};
}

// As bits, taken in blocks that fit nothing.
std::set<std::vector<uint64_t>> every_input(const InputSpace& space) {
  std::set<std::vector<uint64_t>> inputs;
  for (int64_t first = 0; first < space.count(); first += 1001) {
    const auto operands = space.operands(first, std::min<int64_t>(1001, space.count() - first));
    for (int64_t i = 0; i < operands[0].size(); ++i) {
      std::vector<uint64_t> bits(operands.size());
      for (size_t k = 0; k < bits.size(); ++k) {
        std::memcpy(&bits[k], sliced(operands[k], i, 1).data, size_of(operands[k].dtype));
      }
      inputs.insert(bits);
    }
  }
  return inputs;
}

TEST(InputSpace, HoldsEachInputOnce) {
  for (const char* tensors : {R"(Tensor([1],"float16"))", R"(Tensor([1],"int16"))",
                              R"(Tensor([1],"float8_e4m3fn"), Tensor([1],"uint8"))"}) {
    const InputSpace space = space_of(tensors);
    EXPECT_EQ(space.count(), 65536) << tensors;
    EXPECT_EQ(every_input(space).size(), 65536) << tensors;
  }
}

TEST(InputSpace, ARangeHoldsJustItsValues) {
  for (const auto& [low, high] : {std::pair(-2.0, 3.0), {-3.0, -1.0}, {0.0, 1.0}, {-1.0, 0.0}}) {
    for (const DType dtype : {DType::float16, DType::bfloat16, DType::int16}) {
      std::set<std::vector<uint64_t>> expected;
      for (uint64_t bits = 0; bits < 65536; ++bits) {
        double x = 0;
        decode(dtype, reinterpret_cast<const std::byte*>(&bits), 1, &x);
        if (x >= low && x <= high) expected.insert({bits});
      }
      const InputSpace space =
          space_of("Tensor([1],\"" + std::string(info(dtype).name) + "\",range=[" +
                   std::to_string(low) + "," + std::to_string(high) + "])");
      EXPECT_EQ(space.count(), std::ssize(expected));
      EXPECT_EQ(every_input(space), expected) << info(dtype).name << " from " << low;
    }
  }
}

TEST(InputSpace, SearchesWhatIsTooLarge) {
  const std::string halves = R"(Tensor([1],"float16"), Tensor([1],"float16"))";
  EXPECT_EQ(space_of(R"(Tensor([1],"float32"))").count(), int64_t{1} << 32);
  EXPECT_EQ(space_of(R"(Tensor([1],"float32"))").parts(), 256);
  EXPECT_EQ(space_of(halves, /*all_pairs=*/true).count(), int64_t{1} << 32);
  EXPECT_FALSE(space_of(halves).is_exhaustive());
  EXPECT_FALSE(space_of(R"(Tensor([1],"float64"))", true).is_exhaustive());
  EXPECT_FALSE(space_of(R"(Tensor([1],"complex32"))", true).is_exhaustive());
  EXPECT_EQ(space_of(R"(Tensor([1],"float64",range=[0.1,0.1]))").count(), 1);
}

template <class Clue>
std::vector<double> searched(const std::string& tensor, std::vector<double> thresholds, Clue clue) {
  const InputSpace space = space_of(tensor);
  std::vector<double> tried;
  search_inputs(space, thresholds, 1, [&](std::span<const SweepPoint> points) {
    std::vector<SearchClue> clues;
    for (const double x : to_numbers(space.operands(points)[0])) {
      tried.push_back(x);
      clues.push_back(clue(x));
    }
    return clues;
  });
  return tried;
}

TEST(Search, MeetsEveryBinadeZeroThresholdAndPeak) {
  constexpr double kZero = 5.4321;
  constexpr double kPeak = -77.123;
  const std::vector<double> tried = searched(R"(Tensor([1],"float64"))", {19.75}, [](double x) {
    return SearchClue{{0, float(1 / (1e-12 + std::fabs(x - kPeak)))}, x > kZero ? 1U : 0U};
  });
  std::set<uint64_t> bits;
  std::set<uint64_t> binades;
  double nearest = INFINITY;
  for (const double x : tried) {
    bits.insert(std::bit_cast<uint64_t>(x));
    binades.insert(std::bit_cast<uint64_t>(x) >> 52);
    nearest = std::fmin(nearest, std::fabs(x - kPeak));
  }
  EXPECT_EQ(bits.size(), tried.size());
  EXPECT_EQ(binades.size(), 4096);
  for (const double x : {kZero, 19.75}) {
    for (const int step : {-1, 0, 1}) EXPECT_TRUE(bits.contains(std::bit_cast<uint64_t>(x) + step));
  }
  EXPECT_LT(nearest, 1e-9);
}

TEST(Search, StaysInItsRange) {
  const auto rising = [](double x) { return SearchClue{{float(x), 0}}; };
  const auto [low, high] =
      std::ranges::minmax(searched(R"(Tensor([1],"float64",range=[-0.3,7]))", {20}, rising));
  EXPECT_EQ(low, -0.3);
  EXPECT_EQ(high, 7);
}

TEST(SweepRequest, KeepsAWitnessExactly) {
  const std::vector<double> at = {0.1, -INFINITY, 5e-324};
  const SweepRequest request(witness_request({Placing::tail, Stage::backward, at}, "x = 1/2"));
  const Witness witness = request.witness.value_or(Witness());
  EXPECT_EQ(witness.at, at);
  EXPECT_EQ(witness.placing, Placing::tail);
  EXPECT_EQ(witness.stage, Stage::backward);
  EXPECT_FALSE(request.part || request.sum);
}

}  // namespace
}  // namespace opdiff
