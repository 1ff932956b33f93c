#include "run/duration.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "check/footprint.h"

namespace opdiff {
namespace {

constexpr double kBytesPerSecond = 2e9;
// Their work grows faster than their tensors, about as a matrix product's does.
constexpr std::array kProducts = {"conv",   "matmul", ".mm",     "bmm",       "addmm",
                                  "linear", "einsum", "linalg.", "attention", "tensordot"};
// At about this many elements a product takes as long as a pass over its memory.
constexpr double kEvenElements = 1e4;

}  // namespace

double guess_seconds(const Case& call, double bytes) {
  const bool product = std::any_of(kProducts.begin(), kProducts.end(),
                                   [&](const char* part) { return contains(call.api, part); });
  const double growth = product ? std::sqrt(1 + input_elements(call) / kEvenElements) : 1;
  return bytes / kBytesPerSecond * growth;
}

}  // namespace opdiff
