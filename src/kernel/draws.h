// Fresh values for a kernel's tensors, of the sort that its example shows.
#pragma once

#include "kernel/request.h"

namespace opdiff {

class ExampleDraws {
 public:
  enum Way : uint8_t {
    declared,   // by the caller's domain
    uniform,    // from `recipe`
    confined,   // the same, and no edge value may leave it
    resampled,  // among the example's values: integers, and masks in floats
    shuffled,   // the example's in another order: lengths that add up to an extent
    offsets,    // ascending, from 0 to an extent
    shares,     // rows that add up to 1
    unchanged,  // nothing else is known to be legal
  };

  struct Source {
    Way way;
    Recipe recipe;
    Recipe range;                 // of the example's finite values
    Tensor sample;                // flat: the example's values, or some of them
    std::vector<double> numbers;  // the same, unless they are complex
    bool distinct = false;
  };

  ExampleDraws(const KernelExample& example, const Traits& traits, bool on_cpu);

  Source& source(size_t tensor) { return sources_[tensor]; }
  const Source& source(size_t tensor) const { return sources_[tensor]; }
  // Extents on which the values depend.
  std::set<int64_t> pinned_extents() const;
  // Gives `input` its values, unless they are declared. False if `call` leaves it no legal one.
  bool draw(const Case& call, size_t tensor, Input& input) const;

 private:
  Way way_of_integers(size_t tensor, const std::string& name) const;
  bool is_extent_beside(size_t tensor, double number) const;
  std::vector<int64_t> legal_places(const Case& call, size_t tensor) const;

  const KernelExample& example_;
  bool on_cpu_;
  std::vector<Source> sources_;
};

}  // namespace opdiff
