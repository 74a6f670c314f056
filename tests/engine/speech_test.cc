// Whisper against transformers: a tiny random model, and the real whisper-tiny where it is at hand.
#include <cstdlib>
#include <future>
#include <limits>
#include <nlohmann/json.hpp>

#include "engine/base/internals.h"
#include "engine/tasks/transcription/speech_model_impl.h"
#include "models/speech/log_mel.h"
#include "tests/engine/engine_test.h"
#include "tests/models/fixtures.h"
#include "tests/support/paths.h"
#include "tests/support/status_matchers.h"
#include "tools/audio/audio_file.h"

namespace isofuse::testing {
namespace {

using ::testing::HasSubstr;

std::vector<float> Recording(const std::string& name) {
  return tools::audio::ReadMono(Fixtures() / "speech" / name, kSpeechSampleRate, 1);
}

class SpeechTest : public EngineTest {
 protected:
  static SpeechModel LoadSpeech(const std::filesystem::path& folder, LoadOptions options = {}) {
    options.backend = GetParam();
    return Must(SpeechModel::Load(FixtureModel("") / folder, options));
  }

  // The expected states are every `stride`th row.
  static void ExpectStates(const SpeechModel& model, const std::string& name, size_t stride) {
    SpeechModel::Impl& impl = *Internals::Of(model);
    const Plan& plan = impl.blueprint.plan;
    std::vector<float> window = LogMel(Recording("sentence.flac"), impl.bins(), impl.frames());
    window.resize(static_cast<size_t>(impl.frames()) * impl.bins());
    const Buffer& output = plan.buffer(plan.graph.outputs[1]);
    std::vector<float> states(output.bytes / sizeof(float));
    ASSERT_OK(impl.scheduler->WithDevice([&](Program& program, Batcher& batcher) {
      SequenceState state(batcher.store(), PrivateScope());
      EXPECT_TRUE(batcher.MakeRoom([&] { return state.Reserve(0); }));
      RETURN_IF_ERROR(
          program.Upload(plan.buffer(impl.input()).offset, std::as_bytes(std::span(window))));
      RETURN_IF_ERROR(
          program.Submit({.runs = {state.Encode()}, .entry = plan.graph[impl.input()].entry}));
      RETURN_IF_ERROR(program.Wait().status());
      return program.Download(output.offset, std::as_writable_bytes(std::span(states)));
    }));
    const size_t width = plan.graph.columns(plan.graph.outputs[1]);
    std::vector<float> some;
    for (size_t i = 0; i < states.size(); ++i) {
      if (i / width % stride == 0) some.push_back(states[i]);
    }
    const std::vector<float> expected = Expected(name, "states");
    ASSERT_EQ(some.size(), expected.size());
    RecordProperty("encoder_error", std::to_string(RelativeError(some, expected)));
    EXPECT_LT(RelativeError(some, expected), 1e-2);
  }

  static void ExpectTranscript(const SpeechModel& model, const nlohmann::json& expected) {
    SCOPED_TRACE(expected["audio"]);
    const std::vector<float> samples = Recording(expected["audio"]);
    const Transcript transcript =
        Must(model.Transcribe(samples, {.translate = expected["translate"],
                                        .timestamps = expected["timestamps"],
                                        .skip_silence = false}));
    EXPECT_EQ(transcript.language, expected["language"].get<std::string>());
    ASSERT_EQ(transcript.segments.size(), expected["segments"].size());
    // Transformers lets times run past the recording's end.
    const double duration = static_cast<double>(samples.size()) / kSpeechSampleRate;
    for (size_t i = 0; i < transcript.segments.size(); ++i) {
      Segment ours = transcript.segments[i];
      const nlohmann::json& theirs = expected["segments"][i];
      std::erase_if(ours.tokens,
                    [&](TokenId id) { return !Internals::Of(model)->words.IsText(id); });
      EXPECT_EQ(ours.tokens, theirs["text_tokens"].get<Tokens>()) << ours.text;
      EXPECT_NEAR(ours.start, std::min(theirs["start"].get<double>(), duration), 1e-6) << ours.text;
      EXPECT_NEAR(ours.end, std::min(theirs["end"].get<double>(), duration), 1e-6) << ours.text;
    }
  }

  static void ExpectTranscripts(const SpeechModel& model, const std::string& name) {
    for (const auto& expected :
         nlohmann::json::parse(ReadBytes(Fixtures() / "speech" / (name + ".json"))))
      ExpectTranscript(model, expected);
  }
};

INSTANTIATE_TEST_SUITE_P(On, SpeechTest, ::testing::ValuesIn(Backends()),
                         [](const auto& backend) { return backend.param; });

TEST_P(SpeechTest, ARandomWhisperMatchesTransformers) {
  for (const bool fusion : {true, false}) {
    const SpeechModel model = LoadSpeech("whisper", {.fusion = fusion});
    ExpectStates(model, "whisper", 1);
    ExpectTranscripts(model, "whisper");
  }
}

TEST_P(SpeechTest, WhisperTinyMatchesTransformers) {
  const char* folder = std::getenv("ISOFUSE_REAL_WHISPER");
  if (folder == nullptr) GTEST_SKIP() << "needs whisper-tiny in $ISOFUSE_REAL_WHISPER";
  const SpeechModel model = LoadSpeech(folder);
  ExpectStates(model, "whisper-tiny", 25);
  ExpectTranscripts(model, "whisper-tiny");
}

TEST_P(SpeechTest, EveryRuleOfTheFamilyFires) {
  const Inspection inspection = Must(Inspect(FixtureModel("whisper"), {.backend = GetParam()}));
  std::vector<std::string> fired;
  for (const RuleOutcome& rule : inspection.rules) {
    if (rule.fired > 0) fired.push_back(rule.rule);
  }
  EXPECT_THAT(fired, ::testing::UnorderedElementsAre("attention", "qkv_rope_cache", "product_bias",
                                                     "product_activation", "product_residual",
                                                     "add_layer_norm"));
}

TEST_P(SpeechTest, TranscriptionsShareStepsAndGetWhatTheyGetAlone) {
  const std::vector<float> recordings[] = {Recording("sentence.flac"), Recording("spanish.ogg")};
  const SpeechModel lone = LoadSpeech("whisper", {.threads = 1});
  const Transcript alone[] = {Must(lone.Transcribe(recordings[0])),
                              Must(lone.Transcribe(recordings[1]))};
  const auto steps = [&](std::launch policy, int rounds, int cache_tokens = 0) {
    const SpeechModel model = LoadSpeech("whisper", {.threads = 1, .cache_tokens = cache_tokens});
    const auto transcribe = [&](int which) {
      for (int i = 0; i < rounds; ++i)
        EXPECT_EQ(Must(model.Transcribe(recordings[which])), alone[which]);
    };
    std::future<void> other = std::async(policy, transcribe, 1);
    transcribe(0);
    other.get();
    return model.statistics().steps;
  };
  // On a busy machine, two threads overlap only once they outlast their time slices.
  bool shared = false;
  for (int rounds = 1; rounds <= 256 && !shared; rounds *= 2)
    shared = steps(std::launch::async, rounds) < steps(std::launch::deferred, rounds);
  EXPECT_TRUE(shared);
  steps(std::launch::async, 2, lone.info().context);
}

TEST_P(SpeechTest, NoiseGivesNeitherTextNorALanguage) {
  const char* folder = std::getenv("ISOFUSE_REAL_WHISPER");
  const auto data = ThirdPartyData();
  if (folder == nullptr || !data) GTEST_SKIP() << "needs whisper-tiny and ISOFUSE_TEST_DATA";
  const SpeechModel model = LoadSpeech(folder);
  EXPECT_EQ(Must(model.Transcribe(Recording(*data / "../hiss.flac"))), Transcript{});
}

TEST_P(SpeechTest, SilenceGivesNoTextUnlessItIsKept) {
  const SpeechModel model = LoadSpeech("whisper");
  const std::vector<float> silence(size_t{3} * kSpeechSampleRate);
  EXPECT_EQ(Must(model.Transcribe(silence)), Transcript{});
  EXPECT_FALSE(Must(model.Transcribe(silence, {.skip_silence = false})).segments.empty());
  EXPECT_NE(Must(model.Transcribe(std::vector{0.5f}, {.skip_silence = false})).language, "");
}

TEST_P(SpeechTest, CallbacksFollowTheWorkAndCanCancelIt) {
  const SpeechModel model = LoadSpeech("whisper");
  const std::vector<float> samples = Recording("sentence.flac");
  std::vector<double> progress;
  std::vector<Segment> segments;
  const Transcript transcript = Must(model.Transcribe(
      samples, {.language = "DE",
                .on_progress = [&](double fraction) { progress.push_back(fraction); },
                .on_segment = [&](const Segment& segment) { segments.push_back(segment); }}));
  EXPECT_EQ(transcript.language, "de");
  EXPECT_EQ(segments, transcript.segments);
  ASSERT_GT(progress.size(), 2);
  EXPECT_TRUE(std::ranges::is_sorted(progress) && progress.front() == 0 && progress.back() == 1);

  std::stop_source stop;
  const Result<Transcript> cancelled = model.Transcribe(
      samples,
      {.stop_token = stop.get_token(), .on_segment = [&](const Segment&) { stop.request_stop(); }});
  ASSERT_FALSE(cancelled);
  EXPECT_EQ(cancelled.error().code(), ErrorCode::kCancelled);
  EXPECT_EQ(Must(model.Transcribe(samples, {.language = "de"})), transcript);
}

TEST_P(SpeechTest, BadInputIsRefused) {
  const SpeechModel model = LoadSpeech("whisper");
  const std::vector<float> broken = {0, std::numeric_limits<float>::quiet_NaN()};
  EXPECT_EQ(Refusal(model.Transcribe({})), "the audio has no samples");
  EXPECT_THAT(Refusal(model.Transcribe(broken)), HasSubstr("sample 1 of the audio is nan"));
  EXPECT_THAT(Refusal(model.Transcribe(broken, {.language = "xx"})),
              HasSubstr("it knows: en, de, fr"));
  EXPECT_THAT(Refusal(SpeechModel::Load(FixtureModel("llama"))), HasSubstr("not a Whisper folder"));
  EXPECT_THAT(Refusal(TryLoad("whisper")), HasSubstr("is a speech model"));

  const Scratch other("whisper");
  other.Write("preprocessor_config.json", R"({"hop_length": 128})");
  EXPECT_THAT(Refusal(SpeechModel::Load(other.path())), HasSubstr("is 128, but has to be 160"));
}

}  // namespace
}  // namespace isofuse::testing
