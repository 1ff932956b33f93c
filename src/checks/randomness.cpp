#include "checks/randomness.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/json.h"
#include "base/text.h"
#include "compare/distribution.h"
#include "compare/screen.h"
#include "tensor/access.h"

namespace opdiff {
namespace {

// Small tensors are drawn again and again, up to this many times, to fill a sample.
constexpr int kMostRounds = 128;
// Input elements in all rounds together. Without a bound, a few draws from a huge input would
// outlast the time limit, and a sound kernel would be called hung.
constexpr double kMostElements = 1 << 28;

Trial draw(const Context& context, Backend& backend, Side side, int round, bool widened = false) {
  Launch launch = widened ? widened_launch(context) : standard_launch(context);
  std::fill(launch.needs_gradient.begin(), launch.needs_gradient.end(), false);
  launch.seed = static_cast<uint32_t>(derive_key(context.key, name_of(side), round) >> 33) | 1;
  Trial trial(context, backend, side, std::move(launch));
  if (trial.ok()) return trial;
  Outcome outcome = refused(trial);
  if (side == Side::reference) outcome.verdict = Verdict::unchecked;
  throw Concluded{outcome};
}

bool repeats(const Trial& first, const Trial& second) {
  return std::equal(first.outputs().begin(), first.outputs().end(), second.outputs().begin(),
                    second.outputs().end(), [](const Output& a, const Output& b) {
                      return a.kind == b.kind && a.values.dtype == b.values.dtype &&
                             a.values.shape == b.values.shape &&
                             (a.values.data == nullptr || same_bits(a.values, b.values));
                    });
}

struct SamplePair {
  Sample actual;
  Sample expected;
  DType dtype = DType::float64;
};
using Samples = std::map<std::string, SamplePair>;  // by label

bool holds_draws(const Output& output) {
  return output.kind == Output::draws && output.values.size() > 0;
}

// True if it has stopped halfway, because every pair will agree.
bool draw_expected(const Context& context, const Pairing& pairing, int rounds, Samples& samples) {
  for (int round = 0; round < rounds; ++round) {
    const auto will_agree = [&](auto& entry) {
      auto& [actual, expected, dtype] = entry.second;
      const auto so_far = double(expected.size());
      return so_far > 0 && actual.will_agree_with(expected, so_far * rounds / round);
    };
    if (round == (rounds + 1) / 2 && std::ranges::all_of(samples, will_agree)) return true;
    const Trial baseline =
        draw(context, pairing.baseline, Side::reference, round, pairing.baseline_widened);
    for (const Output& output : baseline.outputs()) {
      const auto pair = samples.find(output.label);
      if (!holds_draws(output) || pair == samples.end()) continue;
      pair->second.expected.add(convert(output.values, pair->second.dtype));
    }
  }
  return false;
}

}  // namespace

Outcome check_randomness(const Context& context, const Pairing& pairing) {
  std::optional<Trial> first = draw(context, pairing.subject, Side::subject, 0);
  if (!repeats(*first, draw(context, pairing.subject, Side::subject, 0))) {
    Outcome outcome =
        mismatch(Kind::distribution, Stage::forward, "the same seed gives different results");
    add_detail(outcome.details, "repeatable", "false");
    return outcome;
  }

  // Without a record nothing says which values are independent draws.
  if (!context.operation.traits().random) {
    return {Verdict::unchecked, std::nullopt, Stage::forward, Side::reference,
            "the call draws random numbers, and no record says how they are distributed; only "
            "shape, dtype and repeatability under a seed were checked"};
  }

  Samples samples;
  int64_t draws = 0;
  const double affordable = kMostElements / std::max<double>(input_elements(context.call), 1);
  const int most_rounds = static_cast<int>(std::clamp<double>(affordable, 1, kMostRounds));
  int rounds = 0;
  // The subject has all its rounds, since any one draw may leave the support.
  do {
    const Trial subject =
        first ? *std::exchange(first, {}) : draw(context, pairing.subject, Side::subject, rounds);
    for (const Output& output : subject.outputs()) {
      if (output.kind == Output::violation) {
        return mismatch(Kind::distribution, Stage::forward, output.label);
      }
      if (!holds_draws(output)) continue;
      SamplePair& pair = samples[output.label];
      pair.actual.add(output.values);
      pair.dtype = output.values.dtype;
      draws = std::max(draws, pair.actual.size());
    }
  } while (++rounds < most_rounds && draws > 0 && draws < Sample::kWanted);

  const bool settled = draw_expected(context, pairing, rounds, samples);
  std::erase_if(samples, [](const auto& entry) { return entry.second.expected.size() == 0; });
  if (samples.empty()) draws = 0;
  for (auto& [label, pair] : samples) {
    if (settled || pair.actual.surely_agrees_with(pair.expected)) continue;
    const Sample::Gap gap = pair.actual.gap_to(pair.expected);
    if (gap.distance <= gap.limit) continue;
    Outcome outcome =
        mismatch(Kind::distribution, Stage::forward,
                 fmt::format("{}: {:.1f}% of {} are at most {:.4g}, expected {:.1f}% (chance "
                             "explains a gap of {:.1f}%)",
                             label, 100 * gap.share, counted(pair.actual.size(), "draw"), gap.at,
                             100 * gap.other_share, 100 * gap.limit));
    // JSON has no infinity, so the bound is text.
    add_detail(outcome.details, "draws",
               to_text({{"label", label},
                        {"at_most", fmt::to_string(gap.at)},
                        {"expected_share", gap.other_share},
                        {"allowed_gap", gap.limit}}));
    return outcome;
  }
  return {.message =
              fmt::format("random: checked shape, dtype, support, repeatability under a seed{}",
                          draws > 0 ? ", the distribution of " + counted(draws, "draw") : "")};
}

}  // namespace opdiff
