// The loops of a sweep. They use no fused steps and add in a fixed order, so every instruction set
// gives the same bits.
#pragma once

#include <cstdint>

namespace opdiff::screening {

inline constexpr int kChunk = 1024;

// Value i is within radius[i] of lead[i] + rest[i]. A lead of NaN means NaN.
struct Enclosures {
  alignas(64) double lead[kChunk];
  alignas(64) double rest[kChunk];
  alignas(64) double radius[kChunk];
};

// Of the errors, in ulps. `high` is infinite where the bounds are too wide for the mean, or do not
// say whether the result is correctly rounded. They mean nothing unless value and result are
// finite.
struct ErrorBounds {
  alignas(64) double low[kChunk];
  alignas(64) double high[kChunk];
};

struct ChunkExtent {
  double least;  // these two mean nothing if there are NaNs
  double most;
  int nans;
};

struct ChunkSummary {
  ChunkExtent values;
  ChunkExtent results;
  double least_size;  // of the values
  double most_low;
  double most_high;
  int doubtful;
  int rounded;  // like the sum, without the doubtful
  double sum;
};

// A value this little below a power of two takes that power's ulp. The exact reference could not
// tell the two apart for long.
inline constexpr double kBinadeMargin = 0x1p-100;

// Whether the chunk's bit patterns count upwards.
bool counts_upwards(const uint32_t* bits);
// A TaylorModel from k = first on.
void enclose_polynomial(const double* lead, const double* rest, int terms, double radius,
                        double first, Enclosures& into);
// a cosines[i] + b sines[i]
void enclose_wave(double a, const double* cosines, double b, const double* sines, double radius,
                  Enclosures& into);
// The epsilon and the least normal number are the results' dtype's.
ChunkSummary bound_errors(const Enclosures& values, const float* results, double epsilon,
                          double least_normal, ErrorBounds& into);
// The first position from `from` on with a bound above its mark, or kChunk.
int next_above(const ErrorBounds& errors, int from, double low_mark, double high_mark);

}  // namespace opdiff::screening
