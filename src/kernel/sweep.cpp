#include "kernel/sweep.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"

namespace opdiff {
namespace {

constexpr auto kFirstSizes = std::to_array<int64_t>({1, 33, 129, 1025, 4099});
constexpr auto kFurtherSizes =
    std::to_array<int64_t>({2,   7,   16,  17,  31,  32,  48,   63,   64,   65,   96,  127,
                            128, 255, 256, 257, 384, 513, 1000, 1024, 2049, 4096, 8200});
constexpr auto kThoroughSizes = std::to_array<int64_t>(
    {4,   5,   6,    8,    9,    12,   15,   24,   80,    160,   192,   511,
     512, 768, 1023, 2047, 2048, 4095, 5120, 8192, 16385, 32769, 65537, 131075});
constexpr auto kMixedSizes = std::to_array<int64_t>({1, 2, 3, 8, 17, 32, 33, 48, 64, 65, 100, 130});
// For the innermost dimension and those before it. No two are equal.
constexpr auto kOddSizes = std::to_array<int64_t>({37, 5, 3, 7, 2});
// Up to here, the other dimensions keep their usual extents.
constexpr int64_t kLongestBesideUsual = 32;

constexpr auto kFirstFamilies =
    std::to_array<std::string_view>({"repeats", "signs", "scaled", "magnitudes", "special"});
constexpr auto kFurtherFamilies =
    std::to_array<std::string_view>({"masked", "offset", "ties", "zeros", "neighbours", "sums"});
// What a kernel may get wrong from one block to the next.
constexpr auto kLongRowFamilies =
    std::to_array<std::string_view>({"repeats", "signs", "masked", "offset", "scaled", "special"});

// Elements in all inputs.
constexpr double kMostAtHome = 1 << 13;
constexpr double kMostMixed = 1 << 15;
constexpr double kMostUsually = 1 << 18;
constexpr double kMostThoroughly = 1 << 24;
// Fills are many, so their call must be this much quicker than a variant may be.
constexpr double kHasteOfFills = 50;

}  // namespace

bool KernelSweep::wants(Probe probe) const {
  if (probe == Probe::example) return true;
  if (!tester_.options().checks.contains(chosen_as(probe))) return false;
  switch (probe) {
    case Probe::padded:
    case Probe::scalar:
    case Probe::values:
      return tester_.has_reference();
    case Probe::layout:
      // It may draw in the order of memory.
      return !tester_.is_random();
    case Probe::frozen:
      return tester_.has_gradients();
    case Probe::gradient:
      return tester_.needs_differences();
    default:
      return true;
  }
}

bool KernelSweep::is_over() const { return failure_ || deadline_.has_passed(); }

Fate KernelSweep::run(const KernelVariant& variant) {
  if (failure_ || !wants(variant.probe)) return Fate::idle;
  if (const auto known = tried_.find(variant); known != tried_.end()) return known->second.first;
  Attempt attempt = is_over() ? Attempt{variant, Fate::left_out} : tester_.attempt(variant);
  tally_.add(attempt, tester_.options());
  const Fate fate = attempt.fate;
  tried_[variant] = {fate, attempt.seconds};
  if (fate == Fate::failed) failure_ = std::move(attempt);
  return fate;
}

bool KernelSweep::passes(const Extents& extents) {
  return run({Probe::shapes, extents}) == Fate::passed;
}

double KernelSweep::elements(const Extents& extents) const {
  double total = 0;
  for (const TensorSpec& tensor : tester_.dimensions().call_at(extents).tensors) {
    double size = 1;
    for (const int64_t extent : tensor.shape) size *= double(extent);
    total += size;
  }
  return total;
}

// Halves the outer dimensions of a large example first, and then the inner.
void KernelSweep::find_home() {
  const KernelDimensions& dimensions = tester_.dimensions();
  const std::vector<size_t> free = dimensions.free();
  for (const int64_t least : {4, 16, 64}) {
    Extents extents = home_;
    for (auto d = free.rbegin(); d != free.rend(); ++d) {
      const int64_t floor = *d == free[0] ? std::max<int64_t>(least, 64) : least;
      for (int64_t size = extents[*d] / 2; size >= floor && elements(extents) > kMostAtHome;
           size /= 2) {
        extents = dimensions.with(extents, *d, size);
      }
    }
    if (!passes(extents)) continue;
    home_ = extents;
    return;
  }
}

// From home, gives each dimension in turn the first of its candidates that the subject takes.
Extents KernelSweep::moved(const std::function<Shape(size_t, int64_t)>& candidates) {
  const KernelDimensions& dimensions = tester_.dimensions();
  Extents extents = home_;
  size_t turn = 0;
  for (const size_t d : dimensions.free()) {
    for (const int64_t size : candidates(turn++, extents[d])) {
      const Extents next = dimensions.with(extents, d, size);
      if (!passes(next)) continue;
      extents = next;
      break;
    }
  }
  return extents;
}

void KernelSweep::try_sizes(std::span<const int64_t> sizes, size_t most_dimensions) {
  if (!wants(Probe::shapes)) return;
  const KernelDimensions& dimensions = tester_.dimensions();
  const KernelOptions& options = tester_.options();
  const double most_seconds = options.budget * kShareOfVariant;
  std::vector<size_t> free = dimensions.free();
  free.resize(std::min(free.size(), most_dimensions));
  for (const int64_t size : sizes) {
    for (const size_t d : free) {
      const Extents extents = dimensions.with(size > kLongestBesideUsual ? small_ : home_, d, size);
      const bool is_chosen = !dimensions[d].choices.empty();
      if (!is_chosen &&
          elements(extents) >
              std::max(options.thorough ? kMostThoroughly : kMostUsually, elements(home_)))
        continue;
      CostForecast& forecast = forecasts_.try_emplace(d, most_seconds).first->second;
      if (!is_chosen && size > kLongestBesideUsual && !forecast.affords(extents[d])) {
        tally_.left_out += tried_.try_emplace({Probe::shapes, extents}, Fate::left_out, 0).second;
        continue;
      }
      if (!passes(extents) || size <= kLongestBesideUsual) continue;
      const double seconds = tried_[{Probe::shapes, extents}].second;
      forecast.add(extents[d], seconds);
      const bool is_quick = seconds * kHasteOfFills < most_seconds || size == kFirstSizes[2];
      const bool is_longer = !longest_.contains(d) || longest_[d][d] < extents[d];
      if (is_quick && is_longer && size <= kFirstSizes.back() && elements(extents) < kMostMixed)
        longest_[d] = extents;
    }
  }
}

// Several dimensions at once, since a fault may need two of them past a block's edge.
void KernelSweep::try_mixtures() {
  const KernelDimensions& dimensions = tester_.dimensions();
  const KernelOptions& options = tester_.options();
  const std::vector<size_t> free = dimensions.free();
  for (size_t a = 0; a < free.size(); ++a) {
    for (size_t b = a + 1; b < free.size(); ++b) {
      for (const auto& [first, second] : {std::pair(67, 131), std::pair(128, 64)}) {
        const Extents extents =
            dimensions.with(dimensions.with(small_, free[a], first), free[b], second);
        if (elements(extents) <= kMostUsually) passes(extents);
      }
    }
  }
  const Key key = derive_key(options.settings.seed, "mixtures");
  for (uint64_t round = 0, draw = 0; free.size() > 1 && round < (options.thorough ? 200 : 8);
       ++round) {
    Extents extents = small_;
    for (size_t turn = 0; turn < free.size(); ++turn) {
      const size_t d = free[(turn + round) % free.size()];
      const Extents next =
          dimensions.with(extents, d, kMixedSizes[random_word(key, draw++) % kMixedSizes.size()]);
      if (elements(next) <= kMostMixed) extents = next;
    }
    passes(extents);
  }
}

void KernelSweep::try_layout(const Extents& extents, Layout layout, size_t which) {
  const std::vector<TensorSpec>& tensors = tester_.example().call.tensors;
  const size_t rank =
      which < tensors.size() ? tensors[which].shape.size() : highest_rank(tester_.example().call);
  const size_t least_rank = layout == Layout::channels_last ? 3
                            : layout == Layout::transposed  ? 2
                                                            : 1;
  const bool is_void = which == tensors.size()
                           ? !tester_.has_gradients() || (least_rank == 3 && rank < 3)
                           : rank < least_rank;
  if (!is_void) run({Probe::layout, extents, std::string(name_of(layout)), which});
}

// Each tensor alone, since a kernel may decline one's strides and overlook another's.
void KernelSweep::try_each_layout(const Extents& extents) {
  constexpr size_t kMostAlone = 8;
  const size_t count = tester_.example().call.tensors.size();
  for (const Layout layout : {Layout::strided, Layout::transposed, Layout::offset,
                              Layout::broadcast, Layout::channels_last}) {
    for (size_t which = 0; which <= count; ++which) {
      if (which < kMostAlone || which == count) try_layout(extents, layout, which);
    }
  }
}

void KernelSweep::try_fills(const Extents& extents, std::span<const std::string_view> families) {
  for (const std::string_view name : families) {
    const std::string family(name);
    if (!wants(Probe::values) || failure_) return;
    const size_t count = is_over() ? 1 : tester_.fill_names(extents, family).size();
    for (size_t index = 0; index < count; ++index) run({Probe::values, extents, family, index});
  }
}

void KernelSweep::try_essentials() {
  odd_ = small_ = home_ = tester_.dimensions().of_example();
  const bool is_quick = elements(home_) <= kMostAtHome;
  // State that one call leaves for the next would confuse all else.
  if (is_quick) run({Probe::stable, home_});
  // And other extents repeat indices too, without saying so.
  const std::vector<TensorSpec>& tensors = tester_.example().call.tensors;
  if (is_quick && !std::ranges::all_of(tensors, is_inexact, &TensorSpec::dtype))
    try_fills(home_, std::span(kFirstFamilies).first(1));
  if (wants(Probe::shapes) && !is_over()) {
    tester_.study_extents();
    find_home();
    run({Probe::stable, home_});
    odd_ = moved([](size_t turn, int64_t extent) {
      return Shape{kOddSizes[turn % kOddSizes.size()], extent + 1};
    });
    small_ = moved([](size_t turn, int64_t extent) {
      Shape sizes = {turn == 0 ? 5 : turn == 1 ? 3 : 2, 16, 32};
      std::erase_if(sizes, [&](int64_t size) { return size >= extent; });
      return sizes;
    });
  }
  const size_t count = tensors.size();
  run({Probe::gradient, odd_});
  try_layout(odd_, Layout::contiguous, count + 1);
  try_sizes(std::span(kFirstSizes).first(1));
  // In a kernel with a program for each row, long rows are cheap and many rows are not.
  try_sizes(kFirstSizes, 1);
  for (size_t which = 0; which <= count; ++which) try_layout(odd_, Layout::strided, which);
  try_layout(odd_, Layout::transposed, count + 1);
  run({Probe::frozen, odd_});
  try_fills(odd_, std::span(kFirstFamilies).first(kFirstFamilies.size() - 1));
  try_sizes(std::span(kFirstSizes).first(3));
  try_fills(odd_, kFirstFamilies);
  try_sizes(kFirstSizes);
  run({Probe::stable, odd_});
}

void KernelSweep::try_the_rest() {
  const KernelExample& example = tester_.example();
  const KernelDimensions& dimensions = tester_.dimensions();
  const bool thorough = tester_.options().thorough;
  if (highest_rank(example.call) > 1) run({Probe::padded, odd_});
  try_each_layout(odd_);
  try_fills(odd_, kFurtherFamilies);
  for (size_t i = 0; i < example.call.arguments.size(); ++i) {
    const auto* number = example.call.arguments[i].value.as<double>();
    if (number != nullptr && std::isfinite(*number) && !example.has_domain[i])
      run({Probe::scalar, odd_, "", i});
  }
  try_sizes(kFurtherSizes);
  for (const size_t d : dimensions.free()) {
    const Shape& choices = dimensions[d].choices;
    for (size_t i = 0; choices.size() <= kFurtherSizes.size() && i < choices.size(); ++i) {
      passes(dimensions.with(small_, d, choices[i]));
    }
  }
  try_mixtures();

  // Aligned extents and long rows often have code of their own.
  for (const Layout layout : {Layout::transposed, Layout::strided, Layout::offset}) {
    try_layout(home_, layout, example.call.tensors.size() + 1);
  }
  run({Probe::gradient, home_});
  run({Probe::frozen, home_});
  try_fills(home_, kFirstFamilies);
  for (const size_t d : dimensions.free()) {
    if (!longest_.contains(d)) continue;
    run({Probe::gradient, longest_[d]});
    run({Probe::stable, longest_[d]});
    const bool is_innermost = d == dimensions.free()[0];
    try_fills(
        longest_[d],
        std::span(kLongRowFamilies).first(is_innermost || thorough ? kLongRowFamilies.size() : 3));
  }
  if (!thorough) return;
  try_fills(home_, kFurtherFamilies);
  try_each_layout(home_);
  try_sizes(kThoroughSizes);
  for (const auto& [d, extents] : longest_) try_each_layout(extents);
}

// With rows of a usual length, where there are rows.
void KernelSweep::try_large() {
  const KernelDimensions& dimensions = tester_.dimensions();
  const int64_t wanted = tester_.options().large;
  if (wanted == 0 || failure_) return;
  const std::vector<size_t> free = dimensions.free();
  const auto largest = [&](const Extents& extents) {
    int64_t most = 0;
    for (const TensorSpec& tensor : dimensions.call_at(extents).tensors)
      most = std::max(most, element_count(tensor.shape));
    return most;
  };
  Attempt attempt{.outcome = skipped("no extent is free")};
  for (auto d = free.rbegin(); d != free.rend() && attempt.fate != Fate::passed; ++d) {
    Extents extents = dimensions.of_example();
    for (int64_t size = extents[*d];
         largest(extents) <= wanted + wanted / 64 && size <= 2 * wanted;) {
      extents = dimensions.with(extents, *d, size += size / 64 + 1);
    }
    if (largest(extents) <= wanted) continue;
    attempt = tester_.attempt({Probe::shapes, extents});
    tally_.add(attempt, tester_.options());
    if (attempt.fate != Fate::failed) continue;
    failure_ = std::move(attempt);
    return;
  }
  tally_.note(
      fmt::format("a tensor of more than {} {}", counted(wanted, "element"),
                  attempt.fate == Fate::passed
                      ? "has passed"
                      : "was not checked: " + std::string(first_line(attempt.outcome.message))));
}

}  // namespace opdiff
