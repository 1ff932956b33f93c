#include "sweep/space.h"

namespace opdiff {
namespace {

template <class Word>
void write_words(Word word, Word step, int64_t count, std::byte* to) {
  auto* words = reinterpret_cast<Word*>(to);
  for (int64_t i = 0; i < count; ++i, word += step) words[i] = word;
}

}  // namespace

void write_patterns(uint64_t first, uint64_t step, int64_t count, int bytes, std::byte* to) {
  if (bytes == 1) write_words<uint8_t>(first, step, count, to);
  if (bytes == 2) write_words<uint16_t>(first, step, count, to);
  if (bytes == 4) write_words<uint32_t>(first, step, count, to);
  if (bytes == 8) write_words<uint64_t>(first, step, count, to);
}

}  // namespace opdiff
