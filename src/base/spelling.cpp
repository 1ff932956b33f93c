#include "base/spelling.h"

#include <algorithm>

namespace opdiff {
namespace {

bool within_edits(std::string_view a, std::string_view b, int edits) {
  const auto same = std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin();
  a.remove_prefix(same);
  b.remove_prefix(same);
  if (a.empty() || b.empty()) return std::ssize(a) + std::ssize(b) <= edits;
  if (edits == 0) return false;
  const auto skipping = [&](size_t of_a, size_t of_b) {
    return within_edits(a.substr(of_a), b.substr(of_b), edits - 1);
  };
  const bool swapped = a.size() > 1 && b.size() > 1 && a[0] == b[1] && a[1] == b[0];
  return skipping(1, 0) || skipping(0, 1) || skipping(1, 1) || (swapped && skipping(2, 2));
}

}  // namespace

bool is_near(std::string_view typed, std::string_view name) {
  return within_edits(typed, name, name.size() < 10 ? 1 : 2);
}

}  // namespace opdiff
