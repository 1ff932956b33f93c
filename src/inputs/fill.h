// Counter-based random values: number i of a stream depends on the key and on i alone, so
// neither the instruction set, nor the thread count, nor the order of calls changes it.
#pragma once

#include <string_view>

#include "inputs/recipe.h"
#include "tensor/tensor.h"

namespace opdiff {

using Key = uint64_t;

// An independent stream for a purpose, such as "input", and a position.
Key derive_key(Key parent, std::string_view purpose, uint64_t position = 0);

// The random word behind number `index`. The vector kernels compute the same.
constexpr uint32_t random_word(Key key, uint64_t index) {
  uint32_t x = uint32_t(index) * 0x9e3779b9U + uint32_t(key);
  x = (x ^ (x >> 16)) * 0x21f0aaadU;
  x ^= uint32_t(key >> 32) + uint32_t(index >> 32) * 0x85ebca6bU;
  x = (x ^ (x >> 15)) * 0x735a2d97U;
  return x ^ (x >> 15);
}
// A number that needs more than 32 bits takes its second word from key ^ kSecondWord.
inline constexpr Key kSecondWord = 0x6a09e667bb67ae85;

// Writes elements [first, first + count) of the stream, packed.
void fill_range(DType dtype, const Recipe& recipe, Key key, int64_t first, int64_t count,
                std::byte* out);
Tensor random_tensor(DType dtype, Shape shape, const Recipe& recipe, Key key);

}  // namespace opdiff
