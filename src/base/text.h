#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace opdiff {

// Bytes of white space at the start of `text`: one character's worth, or 0. Besides ASCII this
// knows the spaces that editors and web pages leave behind (no-break, ideographic, a stray BOM).
size_t leading_space(std::string_view text);
std::string_view trim(std::string_view text);

std::vector<std::string> split(std::string_view text, char separator);
std::string lower_case(std::string_view text);
std::string_view first_line(std::string_view text);
inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// Replaces each byte that is not part of a UTF-8 character with U+FFFD.
std::string valid_utf8(std::string_view text);
// Safe to show on a terminal: control characters other than newline and tab become \xNN.
std::string printable(std::string_view text);
// At most `limit` bytes, cut between characters and ending in "..." if cut.
std::string shorten(std::string_view text, size_t limit);
// The end of what a program said: at most `limit` of its bytes, trimmed, as valid UTF-8.
std::string last_words(std::string_view text, size_t limit);
size_t count_characters(std::string_view text);

// Shell-style matching with * ? and [set].
bool matches_glob(const std::string& pattern, const std::string& text);

std::string with_commas(int64_t number);
// "1 case", "2,000 cases".
std::string counted(int64_t number, std::string_view noun);
std::string human_bytes(double bytes);
std::string human_duration(double seconds);

}  // namespace opdiff
