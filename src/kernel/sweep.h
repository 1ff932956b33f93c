// Which variants of a kernel are tried, and in which order. The order is fixed, so a short budget
// cuts off its end.
#pragma once

#include "kernel/ledger.h"
#include "tensor/guarded.h"

namespace opdiff {

class KernelSweep {
 public:
  KernelSweep(KernelTester& tester, KernelTally& tally, WorkDeadline deadline)
      : tester_(tester), tally_(tally), deadline_(deadline) {}

  // Each does nothing once a variant has failed. A little of everything comes first.
  void try_essentials();
  void try_the_rest();
  void try_large();

  const std::optional<Attempt>& failure() const { return failure_; }

 private:
  bool wants(Probe probe) const;
  bool is_over() const;
  Fate run(const KernelVariant& variant);
  bool passes(const Extents& extents);
  double elements(const Extents& extents) const;

  void find_home();
  Extents moved(const std::function<Shape(size_t turn, int64_t extent)>& candidates);
  void try_sizes(std::span<const int64_t> sizes, size_t most_dimensions = SIZE_MAX);
  void try_mixtures();
  void try_layout(const Extents& extents, Layout layout, size_t which);
  void try_each_layout(const Extents& extents);
  void try_fills(const Extents& extents, std::span<const std::string_view> families);

  KernelTester& tester_;
  KernelTally& tally_;
  WorkDeadline deadline_;
  std::optional<Attempt> failure_;
  std::map<KernelVariant, std::pair<Fate, double>> tried_;  // with its seconds

  // Extents that the subject takes: like the example's but quick, off every block size, and tiny.
  Extents home_;
  Extents odd_;
  Extents small_;
  std::map<size_t, Extents> longest_;  // by dimension
  std::map<size_t, CostForecast> forecasts_;
};

}  // namespace opdiff
