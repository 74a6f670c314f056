// run-model transcribe: audio files in, and text, JSON and subtitles out.
#include <cstdlib>

#include "tests/support/paths.h"
#include "tests/tools/cli/tool.h"

namespace isofuse::testing {
namespace {

using ::testing::ContainsRegex;

std::string RecordingPath(const std::string& name) { return Fixtures() / "speech" / name; }

// A WAV file of 16-bit samples in one channel.
std::string Wave(uint32_t rate, const std::vector<int16_t>& samples) {
  const auto bytes = [](auto number) {
    return std::string(reinterpret_cast<const char*>(&number), sizeof number);
  };
  std::string data;
  for (const int16_t sample : samples) data += bytes(sample);
  const auto size = static_cast<uint32_t>(data.size());
  return "RIFF" + bytes(36 + size) + "WAVEfmt " + bytes(16) + bytes(0x10001) + bytes(rate) +
         bytes(2 * rate) + bytes(0x100002) + "data" + bytes(size) + data;
}

class TranscribeTest : public ToolTest {
 protected:
  const Words random_ = {"transcribe", FixtureModel("whisper"), "--backend", "cpu"};
};

TEST_F(TranscribeTest, EveryFormatHasTheSameSegments) {
  const Words words = random_ + Words{RecordingPath("sentence.flac")};
  const size_t segments = RunJson(words)["segments"].size();
  EXPECT_EQ(std::ranges::count(Run(words).out, '\n'), segments);
  const std::string srt = Run(words + Words{"--format", "srt"}).out;
  EXPECT_THAT(srt, ContainsRegex("^1\n00:00:00,[0-9]{3} --> 00:00:0[0-9],[0-9]{3}\n[^\n]+\n\n2\n"));
  EXPECT_EQ(std::ranges::count(srt, '\n'), 4 * segments);
  const std::string vtt = Run(words + Words{"--format", "vtt"}).out;
  EXPECT_THAT(vtt, ContainsRegex("^WEBVTT\n\n00:00:00\\.[0-9]{3} --> "));
  EXPECT_EQ(std::ranges::count(vtt, '\n'), 2 + 3 * segments);
}

TEST_F(TranscribeTest, SilenceOnStandardInputGivesAnEmptyTranscript) {
  const std::string silence = Wave(8000, std::vector<int16_t>(20000));
  const nlohmann::json transcript = RunJson(random_ + Words{"-"}, silence);
  EXPECT_EQ(transcript["text"], "");
  EXPECT_EQ(transcript["segments"], nlohmann::json::array());
  EXPECT_EQ(Run(random_ + Words{"-", "--format", "vtt"}, silence).out, "WEBVTT\n\n");
}

// The lengths are those of the FLAC file, 3.57 s, and of the MP3, 7.80 s. Encoders pad a little.
TEST_F(TranscribeTest, ReadsEveryRecordingToItsEndFromAPipe) {
  const auto recording = [](const char* name) { return ReadBytes(RecordingPath(name)); };
  for (const auto& [bytes, seconds] : std::vector<std::pair<std::string, double>>{
           {recording("sentence.flac"), 3.57},
           {recording("sentence.m4a"), 3.57},
           {recording("variable.mp3"), 3.57},
           {recording("stereo.mp3") + recording("variable.mp3") + recording("stereo.mp3"),
            19.17}}) {
    Pipe pipe(bytes);
    const pid_t process = Start(random_ + Words{"-", "-n", "1"}, pipe.path());
    pipe.CloseWriter();
    const Outcome outcome = Finish(process);
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_NEAR(std::stod(outcome.err), seconds, 0.3);
  }
}

TEST_F(TranscribeTest, ANameIsOnlyAFileAndAFileNamesNoOther) {
  const std::string flac = ReadBytes(RecordingPath("sentence.flac"));
  EXPECT_EQ(Run(random_ + Words{Write("concat:a|$(b) %d.m3u8", flac), "-n", "1"}).status, 0);
  const std::string other = Write("other.flac", flac);
  for (const std::string& playlist :
       {"ffconcat version 1.0\nfile " + other + "\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\n" + other + "\n#EXT-X-ENDLIST\n"}) {
    ExpectRefusal(random_ + Words{Write("list.m3u8", playlist)}, 1, "cannot be read");
  }
}

TEST_F(TranscribeTest, BadAudioGetsOneLine) {
  const auto refuses = [&](const std::string& path, const std::string& cause) {
    ExpectRefusal(random_ + Words{path}, 1, path + ": " + cause);
  };
  refuses(Path("missing.wav"), "No such file");
  refuses(Path(""), "is a folder");
  refuses("/dev/zero", "is not a file");
  refuses(Write("empty.wav", ""), "is empty");
  refuses(Write("header.wav", Wave(16000, {})), "holds no audio");
  refuses(Write("text.wav", "These are words, and not a recording of them."), "cannot be read");
  refuses(Write("cut.flac", ReadBytes(RecordingPath("sentence.flac")).substr(0, 30000)),
          "is damaged");
  refuses(Write("days.wav", Wave(1, std::vector<int16_t>(100000))), "is longer than 24 hours");
  const std::string good = RecordingPath("sentence.flac");
  ExpectRefusal(random_ + Words{good, "--language", "xx"}, 1, "does not know the language 'xx'");
  ExpectRefusal({"transcribe", llama_, good}, 1, "is not a Whisper folder");
  ExpectRefusal({FixtureModel("whisper"), "-p", "Hi"}, 1, "run-model transcribe");
}

TEST_F(TranscribeTest, WhisperTinyHearsBothChannelsOfAnMp3) {
  const char* model = std::getenv("ISOFUSE_REAL_WHISPER");
  if (model == nullptr) GTEST_SKIP() << "ISOFUSE_REAL_WHISPER is not set";
  const nlohmann::json transcript = RunJson({"transcribe", model, RecordingPath("stereo.mp3")});
  EXPECT_EQ(transcript["language"], "en");
  EXPECT_THAT(transcript["text"].get<std::string>(),
              ContainsRegex("^The first customer .* about the weather.$"));
}

}  // namespace
}  // namespace isofuse::testing
