#include <string>
#include <vector>

#include "models/text/stop_matcher.h"
#include "models/text/utf8.h"
#include "tests/support/status_matchers.h"

namespace isofuse {
namespace {

using testing::FailsWith;

template <typename Stream>
std::string InPieces(Stream stream, std::string_view text, size_t piece_size) {
  std::string result;
  for (size_t i = 0; i < text.size(); i += piece_size) {
    result += stream.Push(text.substr(i, piece_size));
  }
  return result + stream.Finish();
}

TEST(Utf8, RefusesEachKindOfBadSequenceWithItsOffset) {
  EXPECT_OK(ValidateUtf8("a\u0080\u07FF\u0800\uD7FF\uE000\U00010000\U0010FFFF"));
  for (const std::string bad : {"\x80", "\xC0\x80", "\xC3", "\xC3(", "\xE0\x9F\xBF", "\xED\xA0\x80",
                                "\xF0\x8F\xBF\xBF", "\xF4\x90\x80\x80", "\xF5\x80\x80\x80"}) {
    EXPECT_THAT(ValidateUtf8("é" + bad), FailsWith("at offset 2"));
  }
}

TEST(Utf8Stream, WaitsForTheRestOfACharacter) {
  Utf8Stream stream;
  EXPECT_EQ(stream.Push("a\xF0\x9F"), "a");
  EXPECT_EQ(stream.Push("\xA6"), "");
  EXPECT_EQ(stream.Push("\x99!"), "🦙!");
  EXPECT_EQ(stream.Finish(), "");
}

// As Python's bytes.decode(errors="replace") does.
TEST(Utf8Stream, ReplacesBadBytesHoweverTheyArrive) {
  const std::string bytes = "\xF1\x80\x80\xE1\x80\xC2x\x80y\xED\xA0\x80z\xE2\x82";
  for (size_t size = 1; size <= bytes.size(); ++size) {
    EXPECT_EQ(InPieces(Utf8Stream(), bytes, size), "���x�y���z�");
  }
}

TEST(StopMatcher, DeliversAnUnfinishedStopTextAtTheEnd) {
  StopMatcher matcher({"end\nXYZ"});
  EXPECT_EQ(matcher.Push("the end"), "the ");
  EXPECT_EQ(matcher.Finish(), "end");
  EXPECT_FALSE(matcher.stopped());
}

TEST(StopMatcher, CutsInsideAToken) {
  StopMatcher matcher({"\n"});
  EXPECT_EQ(matcher.Push("?\n"), "?");
  EXPECT_TRUE(matcher.stopped());
  EXPECT_EQ(matcher.Push("more"), "");
  EXPECT_EQ(matcher.Finish(), "");
}

TEST(StopMatcher, HoldsBackWholeCharacters) {
  StopMatcher matcher({"é!"});
  EXPECT_EQ(matcher.Push("èé"), "è");
  EXPECT_EQ(matcher.Push("è"), "éè");
}

TEST(StopMatcher, DoesNotDependOnHowTheTextIsCut) {
  for (size_t size = 1; size <= 6; ++size) {
    EXPECT_EQ(InPieces(StopMatcher({"aab"}), "aaaabc", size), "aa");
    EXPECT_EQ(InPieces(StopMatcher({"abcd", "bc"}), "xabcde", size), "xa");
    EXPECT_EQ(InPieces(StopMatcher({"c", "abc"}), "xabcde", size), "x");
    EXPECT_EQ(InPieces(StopMatcher({"", "abd"}), "xabcab", size), "xabcab");
  }
}

}  // namespace
}  // namespace isofuse
