// Whether two sets of random draws come from the same distribution: the two-sample
// Kolmogorov-Smirnov test, which suits discrete and rounded values too.
#pragma once

#include <vector>

#include "tensor/tensor.h"

namespace opdiff {

class Sample {
 public:
  // With this many draws a 10% error in a normal distribution's scale is 7 deviations past the
  // limit.
  static constexpr int64_t kWanted = 200'000;

  // Takes all elements, or evenly spaced ones from a tensor far larger than needed.
  void add(const Tensor& draws);
  int64_t size() const { return std::ssize(values_); }

  struct Gap {
    double distance;  // the largest difference between the two cumulative distributions
    double limit;     // what chance exceeds less than once in 10 million tests
    double at;        // the value where it is largest
    double share;     // of this sample up to that value
    double other_share;
  };
  // Neither sample may be empty.
  Gap gap_to(Sample& other);
  // Without a sort. True only where that gap is within its limit, and usually there.
  bool surely_agrees_with(const Sample& other) const;
  // Whether the gap is so small that it would pass its limit less than once in 1,000 times, if the
  // other sample grew to `planned` draws. That holds whatever the two distributions are.
  bool will_agree_with(Sample& other, double planned);

 private:
  double limit_with(double draws) const;
  bool is_surely_within(double limit, const Sample& other) const;

  std::vector<double> values_;
};

}  // namespace opdiff
