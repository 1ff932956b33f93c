#include "base/text.h"

#include <gtest/gtest.h>

namespace opdiff {
namespace {

TEST(Text, TrimKnowsWideSpaces) {
  EXPECT_EQ(trim("\ufeff \t\u00a0x y\u3000\r\n"), "x y");
  EXPECT_EQ(trim(" \u200b "), "");
}

TEST(Text, SplitKeepsInnerEmptyParts) {
  EXPECT_EQ(split("a::b:", ':'), (std::vector<std::string>{"a", "", "b"}));
}

TEST(Text, OnlyWellFormedUtf8Survives) {
  EXPECT_EQ(valid_utf8("\u00e9\u4e2d\U0001f600"), "\u00e9\u4e2d\U0001f600");
  EXPECT_EQ(valid_utf8("x\xe4\xb8"), "x\ufffd\ufffd");
  EXPECT_EQ(valid_utf8("\xc0\x80"), "\ufffd\ufffd");
  EXPECT_EQ(valid_utf8("\xed\xa0\x80"), "\ufffd\ufffd\ufffd");
  EXPECT_EQ(valid_utf8("\xf4\x90\x80\x80"), "\ufffd\ufffd\ufffd\ufffd");
}

TEST(Text, PrintableShowsControlCharacters) {
  EXPECT_EQ(printable("\x1b[2J\x7f\xc2\x9b\u00a9\n"), "\\x1b[2J\\x7f\\x9b\u00a9\n");
}

TEST(Text, ShortenCutsBetweenCharacters) {
  EXPECT_EQ(shorten("abcdef", 6), "abcdef");
  EXPECT_EQ(shorten("abcdefg", 6), "abc...");
  EXPECT_EQ(shorten("a\u4e2d\u4e2d", 6), "a...");
}

TEST(Text, LastWordsAreWholeCharactersFromTheEnd) {
  EXPECT_EQ(last_words(" abc\n\n", 3), "abc");
  EXPECT_EQ(last_words("one two\n", 4), "two");
  EXPECT_EQ(last_words("a\u4e2d\u6587", 5), "\u6587");
  EXPECT_EQ(last_words("a\xff", 5), "a\ufffd");
}

TEST(Text, NumbersForPeople) {
  EXPECT_EQ(with_commas(-100), "-100");
  EXPECT_EQ(with_commas(-1234567), "-1,234,567");
  EXPECT_EQ(counted(1, "case"), "1 case");
  EXPECT_EQ(counted(2000, "case"), "2,000 cases");
  EXPECT_EQ(human_bytes(1023), "1023 B");
  EXPECT_EQ(human_bytes(1536), "1.5 KiB");
  EXPECT_EQ(human_duration(61), "1m01s");
  EXPECT_EQ(human_duration(3720), "1h02m");
}

}  // namespace
}  // namespace opdiff
