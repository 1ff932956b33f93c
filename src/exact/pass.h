// One exact run of a call: its inputs, the operators applied to them, and the way back through the
// tape. Nothing is computed until a result is read. Any method may throw Unserved. A variable
// belongs to the pass that made it.
#pragma once

#include "exact/context.h"
#include "exact/host.h"
#include "exact/table.h"

namespace opdiff::exact {

// The step of a directional difference, relative to each input. The curvature then costs a central
// difference 2^-80, and binary128's rounding 2^-73.
inline constexpr Quad kStep = 0x1p-40;

struct PassSettings {
  int64_t limit;  // steps of work
  DType default_float = DType::float32;
  // For directional differences: the inputs that need a gradient move by this many steps along the
  // direction that the seed gives, and casts do not round what depends on them.
  std::optional<int> side;
  uint64_t seed = 0;
};

// A result's gradient, whole or at some row-major positions.
struct Weights {
  HostTensor values;
  std::optional<Integers> positions;
};

// What a call does beside computing its result.
struct Effects {
  bool tracked = true;  // false under no_grad
  bool view = false;    // results may alias the first argument
  Values targets;       // variables that take the results, as `self` of an in-place operator
};

class Pass {
 public:
  explicit Pass(const PassSettings& settings);

  // Reads `memory` in place, which must not change afterwards. Its dtype may be wider than `dtype`.
  Variable input(const HostTensor& memory, DType dtype, bool needs_gradient);
  // Tensors come back as variables.
  Value apply(const Operator& op, Values arguments, const Effects& effects);

  // Floats are rounded to 64 bits. With positions, the result is flat.
  HostTensor read(const Variable& result, const std::optional<Integers>& positions);
  // For the inputs that need one, in their order. Only elements with a weight are evaluated.
  std::vector<HostTensor> gradients(const std::vector<Variable>& results,
                                    const std::vector<Weights>& weights);
  // Unrounded: a result's parts, and then each gradient of the sum of its real parts. The inputs
  // are contiguous.
  std::vector<Quad> numbers(const Variable& result);

  // The terms of the weighted sum of the results: each a weight, and the real that it multiplies.
  struct Term {
    Quad weight;
    Real part;
  };
  std::vector<Term> terms(const std::vector<Variable>& results,
                          const std::vector<Weights>& weights);
  // By the tape, that sum's derivative along the direction, and the sum of its terms' magnitudes.
  std::pair<Quad, Quad> slope(const std::vector<Term>& terms) const;

  int64_t work() const { return context_.work; }
  bool rounded() const { return context_.rounded; }

 private:
  // A real that has been read from an input that needs a gradient.
  struct Leaf {
    Node node;
    int64_t slot;      // in the gradient's memory, counting parts
    double direction;  // its move in a step, over kStep
  };
  struct Input {
    HostTensor layout;
    std::vector<Leaf> leaves;
  };

  std::vector<Quad> adjoints(const std::vector<Term>& terms) const;

  PassSettings settings_;
  Context context_;
  std::vector<std::shared_ptr<Input>> inputs_;
};

}  // namespace opdiff::exact
