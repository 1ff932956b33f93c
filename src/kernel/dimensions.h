// The extents of a kernel's example that can change, and the case for a choice of them.
#pragma once

#include "case/extents.h"
#include "kernel/request.h"

namespace opdiff {

// One for each dimension.
using Extents = Shape;

struct KernelDimension {
  Family family;
  std::string name;     // the caller's, or such as "the last extent"
  Shape choices;        // the caller's, ascending
  bool pinned = false;  // or it follows another
  int64_t step = 1;     // the reference takes only its multiples
  int64_t least = 1;
  std::vector<size_t> followers;  // they keep their ratio to it
};

class KernelDimensions {
 public:
  // Says whether a call is legal, or nothing if that cannot be asked.
  using Legality = std::function<std::optional<bool>(const Extents&)>;

  KernelDimensions(const KernelExample& example, const Traits& traits);

  const KernelDimension& operator[](size_t index) const { return all_[index]; }
  size_t size() const { return all_.size(); }
  Extents of_example() const;
  Case call_at(const Extents& extents) const;

  // Finds by experiment how each may change. Without `is_strict`, `legal` may accept anything.
  // Gives the names of those that cannot change, though nobody has pinned them.
  std::vector<std::string> learn(const std::set<int64_t>& pinned, const Legality& legal,
                                 bool is_strict);
  // Those that change of their own accord, the innermost first.
  std::vector<size_t> free() const;
  // With the nearest extent that the dimension can have, upwards.
  Extents with(Extents extents, size_t dimension, int64_t wanted) const;

 private:
  bool learn_alone(size_t dimension, const Legality& legal);
  bool learn_together(const std::vector<size_t>& group, const Legality& legal);
  bool share_a_tensor(size_t a, size_t b) const;
  int64_t follow(int64_t number, const Case& call, const Extents& extents) const;

  const KernelExample& example_;
  const Traits& traits_;
  std::vector<KernelDimension> all_;
};

}  // namespace opdiff
