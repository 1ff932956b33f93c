// What one order asks of the `ulp` check. Each is a choice of inputs, so it travels as the id of a
// fill: a crash is placed by it, and a reproducer runs it alone.
#pragma once

#include "sweep/measurement.h"

namespace opdiff {

// It passes, with its Measurement as the details.
std::string part_request(int64_t part, int64_t parts);
// It gives the row.
std::string verdict_request(const Measurement& sum);

// One input, which stands for a finding.
struct Witness {
  Placing placing = Placing::body;
  Stage stage = Stage::forward;
  std::vector<double> at;
};
// `name` completes "with ...".
std::string witness_request(const Witness& witness, std::string_view name);

// None of them is set for any other text.
struct SweepRequest {
  explicit SweepRequest(std::string_view text);

  std::optional<int64_t> part;
  std::optional<Measurement> sum;
  std::optional<Witness> witness;
};

}  // namespace opdiff
