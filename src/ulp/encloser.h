// Encloses a formula's values, a chunk at a time, in the quickest way that serves.
#pragma once

#include "ulp/measure_kernels.h"
#include "ulp/taylor.h"

namespace opdiff::screening {

// Stands for every value from here on, as all of them overflow 32 bits.
inline constexpr double kBeyondFloats = 0x1p130;

class Encloser {
 public:
  explicit Encloser(Formula formula);
  Encloser(const Encloser&) = delete;
  Encloser& operator=(const Encloser&) = delete;

  // The float32 inputs with these bits and the next, from a multiple of kChunk.
  void enclose_run(uint32_t first, Enclosures& into);
  // Takes at most kChunk numbers for each operand.
  void enclose_points(std::span<const std::vector<double>> operands, Enclosures& into);

 private:
  // 2^level bit patterns, from a multiple of that.
  struct Piece {
    uint32_t first = 0;
    int level = -1;
    std::optional<TaylorModel> model;
  };
  // Of a chunk's multiples of the step.
  struct Rotations {
    double step = 0;
    std::vector<double> cosines;
    std::vector<double> sines;
  };

  void find_piece(uint32_t bits);
  std::optional<TaylorModel> model_for(uint32_t first, int level);
  // sin(x + turns pi / 2)
  void rotate(int turns, uint32_t first, Enclosures& into);
  void enclose_intervals(const IntervalEvaluator::Shortcut& shortcut, Enclosures& into);

  Formula formula_;
  IntervalEvaluator intervals_;
  std::vector<std::vector<Interval>> operands_;
  std::optional<int> turns_;  // if the whole formula is a sinusoid
  Rotations rotations_;
  Piece piece_;
  // By level, the last piece that had no model.
  std::array<std::optional<uint32_t>, 24> failed_;
};

}  // namespace opdiff::screening
