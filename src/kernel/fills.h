// Edge values for a kernel, which need be right only on what real data holds.
#pragma once

#include "checks/edge_rules.h"
#include "kernel/draws.h"

namespace opdiff {

// One family's fills of the context's inputs, or those of "magnitudes", less those that leave a
// declared domain. `probed` is the request of any call of the same kernel.
std::vector<EdgeFill> kernel_fills(const Context& context, const FillRequest& probed,
                                   const ExampleDraws& draws, std::string_view family);

// Whether a fill holds NaN, or a value that real data lacks.
bool is_unusual(const EdgeFill& fill);

// The rules of edge values, less two things: an element that has no right value, and what goes
// wrong only at extreme scales.
class KernelRules : public ComparisonRules {
 public:
  // The context holds the fill's inputs.
  KernelRules(const Context& context, const EdgeFill& fill, bool element_wise, bool judges_extremes)
      : context_(context),
        fill_(fill),
        element_wise_(element_wise),
        judges_extremes_(judges_extremes),
        usual_(context, element_wise, fill.traits) {}

  bool judges_gradients(const Trial& subject, const Trial& baseline) const override {
    return usual_.judges_gradients(subject, baseline);
  }
  std::optional<Disagreement> judge(const TensorPair& pair, std::string& remark) const override;

  // The first disagreement that was let pass for its scale.
  const std::string& excused() const { return excused_; }

 private:
  std::optional<Disagreement> find_nan_gradient(const TensorPair& pair) const;
  std::function<bool(int64_t)> ignoring_nans(const TensorPair& pair) const;

  const Context& context_;
  const EdgeFill& fill_;
  bool element_wise_;
  bool judges_extremes_;
  EdgeRules usual_;
  mutable std::string excused_;
};

}  // namespace opdiff
