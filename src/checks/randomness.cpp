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

  std::map<std::string, std::pair<Sample, Sample>> samples;
  int64_t draws = 0;
  const double affordable = kMostElements / std::max<double>(input_elements(context.call), 1);
  const int rounds = static_cast<int>(std::clamp<double>(affordable, 1, kMostRounds));
  for (int round = 0; round < rounds && draws < Sample::kWanted; ++round) {
    const Trial subject =
        first ? *std::exchange(first, {}) : draw(context, pairing.subject, Side::subject, round);
    const Trial baseline =
        draw(context, pairing.baseline, Side::reference, round, pairing.baseline_widened);
    for (size_t i = 0; i < subject.outputs().size(); ++i) {
      const Output& output = subject.outputs()[i];
      if (output.kind == Output::violation) {
        return mismatch(Kind::distribution, Stage::forward, output.label);
      }
      if (output.kind != Output::draws || output.values.size() == 0 ||
          i >= baseline.outputs().size() || baseline.outputs()[i].kind != Output::draws) {
        continue;
      }
      auto& [actual, expected] = samples[output.label];
      actual.add(output.values);
      expected.add(convert(baseline.outputs()[i].values, output.values.dtype));
      draws = std::max(draws, actual.size());
    }
    if (draws == 0) break;
  }

  for (auto& [label, pair] : samples) {
    if (pair.second.size() == 0 || pair.first.surely_agrees_with(pair.second)) continue;
    const Sample::Gap gap = pair.first.gap_to(pair.second);
    if (gap.distance <= gap.limit) continue;
    Outcome outcome =
        mismatch(Kind::distribution, Stage::forward,
                 fmt::format("{}: {:.1f}% of {} are at most {:.4g}, expected {:.1f}% (chance "
                             "explains a gap of {:.1f}%)",
                             label, 100 * gap.share, counted(pair.first.size(), "draw"), gap.at,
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
