// A line as a hunt sees it: the things about its arguments that a kernel may branch on.
#pragma once

#include <bitset>
#include <memory>
#include <string>

namespace opdiff {

// A bit for each fact such as "x has rank 3" or "axis is negative". Facts are hashed to their bits,
// so now and then two share one.
using Features = std::bitset<1024>;

inline bool has_all(const Features& features, const Features& wanted) {
  return (features & wanted) == wanted;
}

struct HuntLine {
  std::string text;
  std::string api;
  uint64_t identity = 0;  // as in row_id
  Features features;
  uint64_t dtype = 0;  // a hash of the main one
  double elements = 0;
  double bytes = 0;  // that it is predicted to need
};
using SharedLine = std::shared_ptr<const HuntLine>;

// Throws ParseError.
SharedLine read_hunt_line(std::string text);

}  // namespace opdiff
