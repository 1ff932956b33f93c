// What a check of a kernel has tried so far, and the time that it has left.
#pragma once

#include "kernel/tester.h"
#include "verdict/row.h"

namespace opdiff {

struct KernelTally {
  std::map<std::string_view, int> passed;  // by chosen_as
  std::vector<std::string> declined;
  int dropped = 0;
  int left_out = 0;
  std::vector<std::string> notes;
  std::map<uint64_t, Row> rows;  // by id: variants of one line and check share a row

  void add(const Attempt& attempt, const KernelOptions& options);
  void note(const std::string& text);

 private:
  bool has_excuse_for_scale_ = false;
};

// A busy machine should not change what is tried, so work counts and waiting hardly does.
class WorkDeadline {
 public:
  WorkDeadline(const KernelOptions& options, double share)
      : seconds_(options.budget * share), most_waited_(seconds_ * options.slowdown) {}

  bool has_passed() const { return clock_.worked() >= seconds_ || clock_.waited() >= most_waited_; }

 private:
  WorkClock clock_;
  double seconds_;
  double most_waited_;
};

// Says which extents of a dimension are too slow to try, from the smaller ones so far.
class CostForecast {
 public:
  explicit CostForecast(double most_seconds) : most_seconds_(most_seconds) {}

  void add(int64_t extent, double seconds) { seconds_[extent] = seconds; }
  bool affords(int64_t extent) const;

 private:
  double most_seconds_;
  std::map<int64_t, double> seconds_;
};

// One variant may take this share of the budget.
inline constexpr double kShareOfVariant = 1.0 / 32;

}  // namespace opdiff
