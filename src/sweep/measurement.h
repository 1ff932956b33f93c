// What a sweep has found, or a part of one.
#pragma once

#include "ulp/tally.h"
#include "verdict/outcome.h"

namespace opdiff {

// Where an input lies in its tensor, and so which of a kernel's loops it meets.
enum class Placing : uint8_t { body, tail };
inline constexpr std::array<std::string_view, 2> kPlacingNames = {"body", "tail"};
constexpr const auto& names_of(Placing) { return kPlacingNames; }

// One placing's results in one direction.
struct SweepTally {
  // Of few inputs at a time, for the sake of `suspects`.
  void add(const UlpTally& later);

  UlpTally tally;
  // A tally has one sample of each kind that it counts apart, and a convention may excuse just that
  // one. These are the operands of more, by kind and binade.
  std::map<std::pair<UlpKind, int>, std::vector<double>> suspects;
};

struct Measurement {
  void merge(const Measurement& later);
  std::string to_text() const;
  static Measurement from_text(std::string_view text);

  SweepTally& of(Placing placing, Stage stage) { return tallies[index(placing, stage)]; }
  const SweepTally& of(Placing placing, Stage stage) const {
    return tallies[index(placing, stage)];
  }
  // Where the largest error is. The body, unless the tail's is larger.
  Placing worst_placing(Stage stage) const;
  // A row's `details.ulp`: see docs/ulp.md.
  Json details(bool exhaustive, bool has_gradients) const;

  int64_t inputs = 0;
  int64_t tail_inputs = 0;
  bool screened = true;
  // The tail's hold only those results whose bits differ from the body's.
  std::array<SweepTally, 4> tallies;

 private:
  static size_t index(Placing placing, Stage stage) {
    return 2 * size_t(placing) + (stage == Stage::backward ? 1 : 0);
  }
};

}  // namespace opdiff
