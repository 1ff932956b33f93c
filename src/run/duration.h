#pragma once

#include <array>
#include <optional>

#include "case/case.h"

namespace opdiff {

// A rough guess at a case's seconds on one core, good only for putting the long ones first.
// `bytes` is its predicted footprint.
double guess_seconds(const Case& call, double bytes);

// Shorter cases keep the order of their lines, in which similar calls follow each other.
inline constexpr double kLongSeconds = 0.005;

// The long tasks run first, so the rate so far says little of the rest. The guesses are scaled by
// what their tasks really took, for the long ones and the short ones apart.
class TimeLeft {
 public:
  explicit TimeLeft(int workers = 1) : workers_(workers) {}

  void expect(double guess);
  // `waited` is the time since the task before was settled.
  void settle(double guess, double waited);
  // For a task that was not run after all.
  void forget(double guess);
  // Nothing until a task is settled.
  std::optional<double> seconds() const;

 private:
  struct Tasks {
    double left = 0;  // in guessed seconds
    double done = 0;
    double waited = 0;
  };
  Tasks& tasks_like(double guess) { return by_length_[guess > kLongSeconds ? 1 : 0]; }

  int workers_;
  std::array<Tasks, 2> by_length_;
};

}  // namespace opdiff
