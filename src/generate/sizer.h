// Draws a line's free extents. One of them, the focus, is of a kind that kernels get wrong: 0, a
// prime, beside a vector's or a block's width, or long. The others are small, so the case is too.
#pragma once

#include <span>

#include "generate/chooser.h"
#include "tensor/tensor.h"

namespace opdiff {

// In all of a line's tensors, unless a big one is asked for.
inline constexpr double kMostGeneratedElements = 1 << 19;

class Sizer {
 public:
  // `sites` are where the form draws extents. `forced` is the focus, unless it is 0.
  Sizer(Chooser& chooser, std::span<const uint64_t> sites, bool nonempty, int64_t forced);

  int64_t extent(uint64_t site, int64_t least, int64_t most);
  Shape shape(uint64_t site, int64_t least_rank, int64_t most_rank, int64_t least_extent);
  // One that broadcasts to `whole`.
  Shape narrowed(uint64_t site, Shape whole);

 private:
  int64_t side_extent(int64_t least, int64_t most);

  Chooser& chooser_;
  size_t kind_ = 0;
  int64_t least_;
  int64_t focus_ = 0;
  uint64_t focus_site_ = 0;  // 0 once the focus is placed
  int64_t room_ = 1;         // for the product of the extents that are still to come
  int doublings_ = 2;        // how often an extent may be 2 though the room is used up
};

}  // namespace opdiff
