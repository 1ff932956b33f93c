// An API's endless sequence of legal lines. Line i is a pure function of the description, the seed
// and i, in whatever order lines are asked for.
//
// The first `kPlannedLines` are drawn one after another, each leaning to the choices, and the pairs
// and triples of choices, that none before it has made. Later ones are independent of each other,
// and may repeat an earlier one.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "generate/description.h"

namespace opdiff {

inline constexpr uint64_t kPlannedLines = 256;

class LineGenerator {
 public:
  // With `big`, each line has a tensor of over 2^31 elements. Throws UserError, which names the API
  // and the spot, if its statement does not parse.
  LineGenerator(const ApiDescription& description, uint64_t seed, bool big = false);
  LineGenerator(LineGenerator&&) noexcept;
  LineGenerator& operator=(LineGenerator&&) noexcept;
  ~LineGenerator();

  // As print_case writes it, in some microseconds. Nothing if no draw met the statement.
  std::optional<std::string> line(uint64_t index);
  // Why a line was missing, or what in the statement made no sense; empty if neither has happened.
  const std::string& complaint() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace opdiff
