#include "report/pattern_index.h"

#include <algorithm>
#include <cstring>

#include "base/text.h"

namespace opdiff {
namespace {

uint64_t packed(std::string_view piece) {
  uint64_t bytes = 0;
  std::memcpy(&bytes, piece.data(), piece.size());
  return bytes;
}

}  // namespace

void PatternIndex::add(std::string_view pattern, size_t number) {
  const std::vector<std::string> literals = split(pattern, '*');
  size_t length = 0;
  for (const std::string& literal : literals) length = std::max(length, literal.size());
  length = std::min(length, kLongestPiece);
  auto& filed = pieces_[length];

  // The piece with the fewest patterns so far, so that what many share holds few of them.
  uint64_t best = 0;
  size_t fewest = SIZE_MAX;
  for (const std::string_view literal : literals) {
    for (size_t at = 0; at + length <= literal.size() && fewest > 0; ++at) {
      const uint64_t piece = packed(literal.substr(at, length));
      const auto found = filed.find(piece);
      const size_t count = found == filed.end() ? 0 : found->second.size();
      if (count < fewest) std::tie(best, fewest) = std::pair(piece, count);
    }
  }
  filed[best].push_back(number);
}

void PatternIndex::find(std::string_view text, std::vector<size_t>& numbers) const {
  for (const auto& [nothing, always] : pieces_[0]) {
    numbers.insert(numbers.end(), always.begin(), always.end());
  }
  for (size_t length = 1; length <= kLongestPiece; ++length) {
    const auto& filed = pieces_[length];
    for (size_t at = 0; !filed.empty() && at + length <= text.size(); ++at) {
      const auto found = filed.find(packed(text.substr(at, length)));
      if (found == filed.end()) continue;
      numbers.insert(numbers.end(), found->second.begin(), found->second.end());
    }
  }
}

}  // namespace opdiff
