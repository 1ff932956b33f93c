#include "kernel/diagnosis.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "kernel/shared_traits.h"

namespace opdiff {
namespace {

// Each side of the usual block sizes, and multiples that are no powers of two.
constexpr auto kTellingSizes = std::to_array<int64_t>(
    {1,  2,   3,   4,   5,   8,   9,   12,  16,  17,  24,   32,   33,   48,   64,  65,
     96, 128, 129, 192, 256, 257, 384, 512, 513, 768, 1024, 1025, 2048, 2049, 4096});
constexpr double kMostElementsTold = 1 << 18;

class FailureSearch {
 public:
  FailureSearch(KernelTester& tester, Attempt failure, KernelTally& tally, WorkDeadline deadline)
      : tester_(tester),
        dimensions_(tester.dimensions()),
        tally_(tally),
        deadline_(deadline),
        smallest_(std::move(failure)) {}

  Diagnosis run() && {
    const KernelVariant& variant = smallest_.variant;
    if (variant.probe == Probe::example) {
      // Then the result depends on earlier calls, and other extents would only mislead.
      if (tester_.options().checks.contains("stable")) {
        Attempt repeated = tester_.attempt({Probe::stable, variant.extents});
        if (repeated.fate == Fate::failed)
          return {std::move(smallest_),
                  "repeated calls fail too: " + std::string(first_line(repeated.outcome.message))};
      }
      Attempt fresh = tester_.attempt({Probe::shapes, variant.extents});
      if (!is_same_failure(fresh))
        return {std::move(smallest_),
                fresh.fate == Fate::passed ? "the example's own values or strides" : ""};
      smallest_ = std::move(fresh);
      example_fails_ = true;
    }
    fates_[variant.extents] = Fate::failed;
    const Extents first = variant.extents;
    for (Extents before; before != variant.extents;) {
      before = variant.extents;
      const std::vector<size_t> free = dimensions_.free();
      for (auto d = free.rbegin(); d != free.rend(); ++d) shrink(*d);
    }
    look(dimensions_.of_example());
    for (const size_t d : dimensions_.free()) survey(d, first);
    return {smallest_, shared()};
  }

 private:
  bool is_same_failure(const Attempt& attempt) const {
    const Outcome& known = smallest_.outcome;
    return attempt.fate == Fate::failed && attempt.outcome.verdict == known.verdict &&
           attempt.outcome.stage == known.stage;
  }

  // A fill's place in its family depends on the extents, and so may its name.
  KernelVariant variant_at(const Extents& extents) {
    KernelVariant variant = smallest_.variant;
    variant.extents = extents;
    if (variant.probe != Probe::values) return variant;
    const std::vector<std::string> names = tester_.fill_names(extents, variant.family);
    const bool in_place = variant.index < names.size() && names[variant.index] == smallest_.name;
    if (const auto same = std::ranges::find(names, smallest_.name);
        !in_place && same != names.end()) {
      variant.index = same - names.begin();
    }
    return variant;
  }

  // Nothing if it is known, or too late.
  std::optional<Attempt> look(const Extents& extents) {
    if (fates_.contains(extents) || is_broken_ || deadline_.has_passed()) return std::nullopt;
    Attempt attempt = tester_.attempt(variant_at(extents));
    // The device cannot be trusted any more.
    is_broken_ = attempt.outcome.verdict == Verdict::crash;
    if (attempt.fate == Fate::passed) tally_.add(attempt, tester_.options());
    fates_[extents] =
        attempt.fate == Fate::failed && !is_same_failure(attempt) ? Fate::idle : attempt.fate;
    return attempt;
  }

  bool shrinks_to(size_t d, int64_t size) {
    const Extents extents = dimensions_.with(smallest_.variant.extents, d, size);
    if (extents[d] >= smallest_.variant.extents[d]) return false;
    std::optional<Attempt> attempt = look(extents);
    if (!attempt || !is_same_failure(*attempt)) return false;
    smallest_ = std::move(*attempt);
    return true;
  }

  void shrink(size_t d) {
    int64_t low = 0;
    for (const int64_t size : kTellingSizes) {
      if (size >= smallest_.variant.extents[d] || shrinks_to(d, size)) break;
      low = size;
    }
    for (int64_t high = smallest_.variant.extents[d]; high - low > 1;) {
      const int64_t middle = std::midpoint(low, high);
      (shrinks_to(d, middle) ? high : low) = middle;
    }
  }

  // Beside the extents that first failed: at the smallest, too many faults show or hide by chance.
  void survey(size_t d, const Extents& first) {
    CostForecast forecast(tester_.options().budget * kShareOfVariant / 10);
    Extents base = first;
    for (const size_t other : dimensions_.free()) {
      if (first[other] > 64) base = dimensions_.with(base, other, smallest_.variant.extents[other]);
    }
    for (const int64_t size : kTellingSizes) {
      const Extents extents = dimensions_.with(base, d, size);
      const bool is_needed = size <= 2 * std::max(first[d], dimensions_[d].family.extent);
      if (input_elements(dimensions_.call_at(extents)) > kMostElementsTold ||
          (!is_needed && !forecast.affords(size)))
        return;
      if (const auto attempt = look(extents)) forecast.add(extents[d], attempt->seconds);
    }
  }

  std::string shared() const {
    const std::vector<size_t> free = dimensions_.free();
    std::vector<std::string> names;
    names.reserve(free.size());
    for (const size_t d : free) names.push_back(dimensions_[d].name);
    std::vector<Extents> failing;
    std::vector<Extents> passing;
    for (const auto& [extents, fate] : fates_) {
      if (fate != Fate::failed && fate != Fate::passed) continue;
      Extents& own = (fate == Fate::failed ? failing : passing).emplace_back();
      for (const size_t d : free) own.push_back(extents[d]);
    }
    std::vector<std::string> parts;
    if (smallest_.variant.probe != Probe::shapes) parts.push_back(smallest_.name);
    if (tester_.dtype() != "own") parts.push_back(tester_.dtype());
    if (const std::string traits = shared_by_failures(names, failing, passing); !traits.empty()) {
      parts.push_back(fmt::format("{} ({} fail, {} pass)", traits,
                                  counted(std::ssize(failing), "shape"), passing.size()));
    } else if (passing.empty() && failing.size() > 1) {
      parts.push_back(fmt::format("any shape (all {} fail)", failing.size()));
    }
    if (example_fails_) parts.emplace_back("the example is among them");
    return fmt::format("{}", fmt::join(parts, "; "));
  }

  KernelTester& tester_;
  const KernelDimensions& dimensions_;
  KernelTally& tally_;
  WorkDeadline deadline_;
  Attempt smallest_;
  bool is_broken_ = false;
  bool example_fails_ = false;
  std::map<Extents, Fate> fates_;  // `failed` only for the same failure
};

}  // namespace

Diagnosis diagnose(KernelTester& tester, Attempt failure, KernelTally& tally,
                   WorkDeadline deadline) {
  return FailureSearch(tester, std::move(failure), tally, deadline).run();
}

}  // namespace opdiff
