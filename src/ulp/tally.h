// What a sweep has found in one direction, forward or backward. Tallies of parts merge into that of
// the whole.
#pragma once

#include <array>
#include <map>
#include <vector>

#include "base/json.h"

namespace opdiff {

// Every result is of one kind. Only the first has a part in the largest and the mean error.
enum class UlpKind : uint8_t {
  measured,
  zero,            // the result is 0, and the exact value rounds to it
  subnormal,       // an operand or the exact value is
  limit,           // an operand is infinite or NaN, and the exact value finite
  non_finite,      // the NaN or the infinity that is due, as after an overflow
  undefined,       // a gradient at a kink, or where there is no finite derivative
  flushed,         // 0, where an operand or the exact value is subnormal. It and the rest are wrong
  early_overflow,  // an infinity for a finite value of its sign, above the root of the largest
  wrong_nan,       // NaN for a number
  wrong_infinity,  // any other infinity that is not due
  missed_nan,      // a number for NaN
  missed_infinity,  // a finite number for an infinity
};

inline constexpr std::array kUlpKindNames = {
    "measured", "zero",           "subnormal", "limit",          "non_finite", "undefined",
    "flushed",  "early_overflow", "wrong_nan", "wrong_infinity", "missed_nan", "missed_infinity"};

// One result. A complex number takes two places in each list.
struct UlpSample {
  double error = -1;       // in ulps at the exact value; 0 unless both are finite; -1 for no sample
  std::vector<double> at;  // the operands
  int operand = 0;         // whose gradient it is
  std::vector<double> result;
  std::vector<double> exact;       // rounded to float64
  std::vector<double> exact_rest;  // what that rounding took off
};

struct UlpBin {
  int64_t count = 0;
  int64_t rounded = 0;  // those within half an ulp
  double sum = 0;       // of the errors
  UlpSample worst;      // of equals, the one that came first
};

struct UlpTally {
  static constexpr size_t kWorst = 8;
  // Of a number: sign and exponent in one integer, which ascends with it. Zero has 0.
  static int binade_of(double x);

  void keep_if_worst(const UlpSample& sample);
  void merge(const UlpTally& later);
  // Of all binades.
  UlpBin measured() const;

  std::vector<UlpSample> worst;   // of the measured results, descending
  std::map<int, UlpBin> binades;  // the measured results, by the first operand's larger part
  std::map<UlpKind, UlpBin> apart;
  // Values of the exact reference that lay outside a proven enclosure, which stood in for them. A
  // composed reference can cancel or overflow even in binary128.
  int64_t overruled = 0;
};

// {"max", "at", "mean", "measured", "correctly_rounded", "worst": [SAMPLE...], "overruled",
//  "binades": [{"sign", "exponent", BIN}...], "apart": {KIND: {BIN}}}
// BIN is "count", "rounded", "sum" and SAMPLE; SAMPLE has UlpSample's fields, with "max" for the
// error. With nothing measured, "max", "mean" and "correctly_rounded" are null. Numbers that JSON
// lacks are "nan", "inf" and "-inf". Reading it back loses nothing.
Json tally_json(const UlpTally& tally);
UlpTally tally_from(const Json& json);

}  // namespace opdiff
