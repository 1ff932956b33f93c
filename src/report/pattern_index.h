// Finds, among many patterns, the few that a text may match, in time that follows the text's
// length.
//
// A pattern is filed under one short piece of its literal text, which a match must contain.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace opdiff {

class PatternIndex {
 public:
  // A number may have several patterns.
  void add(std::string_view pattern, size_t number);
  // Appends the number of every pattern that matches a part of `text`, among others and repeats.
  void find(std::string_view text, std::vector<size_t>& numbers) const;

 private:
  static constexpr size_t kLongestPiece = sizeof(uint64_t);
  // By the piece's length, then by its bytes.
  std::array<std::unordered_map<uint64_t, std::vector<size_t>>, kLongestPiece + 1> pieces_;
};

}  // namespace opdiff
