// The C API gives what the C++ API gives.
#include "isofuse/c_api.h"

#include <cmath>
#include <memory>

#include "tests/engine/engine_test.h"
#include "tests/models/fixtures.h"

namespace isofuse::testing {
namespace {

using ::testing::HasSubstr;

// The message of an error, which is freed; empty for success.
std::string Said(isofuse_error* error) {
  const std::string message = error != nullptr ? isofuse_error_message(error) : "";
  isofuse_error_free(error);
  return message;
}

class CApiTest : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(Said(isofuse_model_load(path_.c_str(), &load_, &model_)), "");
    ASSERT_EQ(Said(isofuse_session_start(model_, &session_)), "");
  }

  // In the order that is least kind.
  void TearDown() override {
    isofuse_model_free(model_);
    isofuse_session_free(session_);
    isofuse_chat_free(chat_);
    isofuse_reply_free(reply_);
  }

  Completion ReadReply() {
    Completion read;
    while (isofuse_reply_next(reply_)) {
      size_t length = 0;
      const char* piece = isofuse_reply_piece(reply_, &length);
      EXPECT_EQ(piece[length], '\0');
      read.text.append(piece, length);
      ScoredToken& token = read.tokens.emplace_back();
      token.id = isofuse_reply_token(reply_, 0, &token.logprob);
      for (Alternative top;
           (top.id = isofuse_reply_token(reply_, token.top.size() + 1, &top.logprob)) >= 0;) {
        token.top.push_back(top);
      }
    }
    EXPECT_EQ(Said(isofuse_reply_error(reply_)), "");
    finish_reason_ = isofuse_reply_finish_reason(reply_);
    isofuse_reply_free(std::exchange(reply_, nullptr));
    return read;
  }

  const std::string path_ = FixtureModel(kTextModel);
  isofuse_load_options load_ = {
      .size = sizeof load_, .backend = "cpu", .threads = 1, .context = 200};
  const Model twin_ = Must(Model::Load(path_, {.backend = "cpu", .threads = 1}));
  const ScratchFolder folder_;
  isofuse_model* model_ = nullptr;
  isofuse_session* session_ = nullptr;
  isofuse_chat* chat_ = nullptr;
  isofuse_reply* reply_ = nullptr;
  std::string finish_reason_;
};

TEST_F(CApiTest, HandsOnTheAdapter) {
  const std::string adapter = FixtureModel("adapters/mistral.gguf");
  load_.lora = adapter.c_str();
  isofuse_model* adapted = nullptr;
  EXPECT_THAT(Said(isofuse_model_load(path_.c_str(), &load_, &adapted)),
              ::testing::HasSubstr("cannot take the adapter " + adapter));
}

TEST_F(CApiTest, HandsOnTheDraftAndCountsItsGuesses) {
  load_.draft = path_.c_str();
  isofuse_model* drafted = nullptr;
  ASSERT_EQ(Said(isofuse_model_load(path_.c_str(), &load_, &drafted)), "");
  ASSERT_EQ(Said(isofuse_chat_start(drafted, nullptr, &chat_)), "");
  isofuse_model_free(drafted);
  const isofuse_generate_options options = {
      .size = sizeof options, .max_tokens = 9, .ignore_end_tokens = true};
  ASSERT_EQ(Said(isofuse_chat_send(chat_, "user", "Hi", &options, &reply_)), "");
  while (isofuse_reply_next(reply_)) continue;
  const isofuse_speculation counts = isofuse_reply_speculation(reply_);
  EXPECT_GT(counts.accepted, 0);
  EXPECT_GE(counts.drafted, counts.accepted);
  EXPECT_GT(counts.seconds, 0);
}

TEST_F(CApiTest, AnswersAndContinuesAWholeListOfMessages) {
  const isofuse_message history = {"user", nullptr, R"({"content": "Hi"})"};
  const isofuse_chat_options start = {
      .size = sizeof start, .history = &history, .history_count = 1};
  const isofuse_generate_options options = {.size = sizeof options, .max_tokens = 3};
  isofuse_message message = {"tool", "12", R"({"tool_call_id": "a"})"};
  ASSERT_EQ(Said(isofuse_chat_start(model_, &start, &chat_)), "");
  ASSERT_EQ(Said(isofuse_chat_add(chat_, &message)), "");
  for (const auto step : {isofuse_chat_answer, isofuse_chat_continue}) {
    ASSERT_EQ(Said(step(chat_, &options, &reply_)), "");
    ReadReply();
  }

  Chat twin = Must(twin_.StartChat({.history = {{"user", "Hi"}, {"tool", "12"}}}));
  const Completion whole = Must(twin.Answer({.max_tokens = 6}).Collect());
  ASSERT_TRUE(isofuse_chat_message(chat_, 2, &message));
  EXPECT_EQ(message.content, whole.text);
  EXPECT_FALSE(isofuse_chat_message(chat_, 3, &message));
  size_t count = 0;
  const int32_t* tokens = isofuse_chat_tokens(chat_, &count);
  EXPECT_EQ(Copy({tokens, count}), Copy(twin.tokens()));
}

TEST_F(CApiTest, ChatsWithEveryOptionAndAcrossASnapshot) {
  const isofuse_chat_options start = {.size = sizeof start, .system = "Be brief."};
  const isofuse_bias bias = {74, 2};
  const char* const stop = "never";
  const isofuse_generate_options options = {.size = sizeof options,
                                            .max_tokens = 30,
                                            .own_sampling = true,
                                            .temperature = 1.5,
                                            .top_k = 40,
                                            .top_p = 0.9,
                                            .min_p = 0.01,
                                            .seed = 3,
                                            .biases = &bias,
                                            .bias_count = 1,
                                            .repetition_penalty = 1.2,
                                            .presence_penalty = 0.3,
                                            .frequency_penalty = 0.1,
                                            .ignore_end_tokens = true,
                                            .stop_texts = &stop,
                                            .stop_text_count = 1,
                                            .top_logprobs = 2};
  const GenerateOptions same = {.max_tokens = 30,
                                .temperature = 1.5,
                                .top_k = 40,
                                .top_p = 0.9,
                                .min_p = 0.01,
                                .seed = 3,
                                .logit_bias = {{74, 2}},
                                .repetition_penalty = 1.2,
                                .presence_penalty = 0.3,
                                .frequency_penalty = 0.1,
                                .ignore_end_tokens = true,
                                .top_logprobs = 2};
  const std::string file = folder_.path() / "chat";
  Chat chat = Must(twin_.StartChat({.system = "Be brief."}));
  ASSERT_EQ(Said(isofuse_chat_start(model_, &start, &chat_)), "");
  for (const char* turn : {"Hi", "Go on"}) {
    ASSERT_EQ(Said(isofuse_chat_send(chat_, "user", turn, &options, &reply_)), "");
    const Completion read = ReadReply();
    const Completion expected = Must(chat.Send(turn, same).Collect());
    EXPECT_EQ(read.text, expected.text);
    EXPECT_EQ(read.tokens, expected.tokens);
    EXPECT_EQ(finish_reason_, "length");
    ASSERT_EQ(Said(isofuse_chat_save(chat_, file.c_str())), "");
    isofuse_chat_free(std::exchange(chat_, nullptr));
    ASSERT_EQ(Said(isofuse_chat_restore(model_, file.c_str(), nullptr, &chat_)), "");
  }
}

TEST_F(CApiTest, EncodesScoresRewindsForksAndRestores) {
  const std::string text("the\0café", 9);
  int32_t* encoded = nullptr;
  size_t count = 0;
  ASSERT_EQ(Said(isofuse_encode(model_, text.data(), text.size(), false, &encoded, &count)), "");
  const Tokens tokens(encoded, encoded + count);
  isofuse_free(encoded);
  char* decoded = nullptr;
  size_t length = 0;
  ASSERT_EQ(Said(isofuse_decode(model_, tokens.data(), count, &decoded, &length)), "");
  EXPECT_EQ(std::string(decoded, length), text);
  isofuse_free(decoded);

  std::vector<float> logprobs(count);
  ASSERT_EQ(Said(isofuse_session_score(session_, tokens.data(), count, logprobs.data())), "");
  EXPECT_TRUE(std::isnan(logprobs[0]));
  EXPECT_EQ(logprobs.back(), Must(Must(twin_.StartSession()).Score(tokens)).back().logprob);

  const std::string file = folder_.path() / "session";
  isofuse_session* fork = nullptr;
  ASSERT_EQ(Said(isofuse_session_fork(session_, &fork)), "");
  EXPECT_EQ(Said(isofuse_session_rewind(fork, 2)), "");
  EXPECT_EQ(Said(isofuse_session_save(fork, file.c_str())), "");
  isofuse_session_free(fork);
  isofuse_session_free(std::exchange(session_, nullptr));
  ASSERT_EQ(Said(isofuse_session_restore(model_, file.c_str(), &session_)), "");
  EXPECT_EQ(isofuse_session_tokens(session_, &length)[1], tokens[1]);
  EXPECT_EQ(length, 2);
  std::vector<float> logits(isofuse_model_vocabulary_size(model_));
  EXPECT_EQ(Said(isofuse_session_logits(session_, logits.data(), logits.size())), "");
  EXPECT_EQ(logits, Must(SessionWith(twin_, std::span(tokens).first(2)).Logits()));
  EXPECT_THAT(Said(isofuse_session_logits(session_, logits.data(), 7)), HasSubstr("320 logits"));
}

TEST_F(CApiTest, AStopSourceCancelsRepliesAndLoads) {
  isofuse_stop* stop = nullptr;
  ASSERT_EQ(Said(isofuse_stop_create(&stop)), "");
  const isofuse_generate_options options = {
      .size = sizeof options, .ignore_end_tokens = true, .stop = stop};
  ASSERT_EQ(Said(isofuse_session_append(session_, RandomTokens(5).data(), 5)), "");
  ASSERT_EQ(Said(isofuse_session_generate(session_, &options, &reply_)), "");
  EXPECT_TRUE(isofuse_reply_next(reply_));
  isofuse_stop_request(stop);
  EXPECT_THAT(ReadReply().tokens, ::testing::IsEmpty());
  EXPECT_EQ(finish_reason_, "cancelled");

  load_.stop = stop;
  isofuse_model* model = nullptr;
  isofuse_error* error = isofuse_model_load(path_.c_str(), &load_, &model);
  ASSERT_NE(error, nullptr);
  EXPECT_EQ(isofuse_error_code(error), ISOFUSE_CANCELLED);
  EXPECT_EQ(model, nullptr);
  isofuse_error_free(error);
  isofuse_stop_free(stop);
}

TEST_F(CApiTest, LoadsFromMemoryWithCallbacksAndABudget) {
  EXPECT_EQ(isofuse_model_context(model_), 200);
  EXPECT_STREQ(isofuse_model_backend(model_), "cpu");
  std::string heard;
  load_.user_data = &heard;
  load_.on_log = [](void* to, bool /*warning*/, const char* line) {
    *static_cast<std::string*>(to) += line;
  };
  load_.on_progress = [](void* to, double fraction) {
    *static_cast<std::string*>(to) += fraction == 1 ? "done" : "";
  };
  const std::string path = FixtureModel("qwen3-f16.gguf");
  const std::string gguf = ReadBytes(path);
  size_t needed = 0;
  ASSERT_EQ(Said(isofuse_model_estimate(path.c_str(), &load_, &needed)), "");
  isofuse_model* model = nullptr;
  load_.memory_budget = needed;
  EXPECT_EQ(Said(isofuse_model_load_from_memory(gguf.data(), gguf.size(), &load_, &model)), "");
  isofuse_model_free(model);
  EXPECT_THAT(heard, ::testing::MatchesRegex("running qwen3.*done"));
  --load_.memory_budget;
  EXPECT_THAT(Said(isofuse_model_load(path.c_str(), &load_, &model)), HasSubstr("budget"));

  size_t on_host = 1;
  ASSERT_EQ(Said(isofuse_model_estimate_placement(path.c_str(), &load_, &needed, &on_host)), "");
  EXPECT_EQ(on_host, 0);
  load_.memory_budget = 0;
  load_.device_memory = needed / 100;
  EXPECT_THAT(Said(isofuse_model_load(path.c_str(), &load_, &model)), HasSubstr("device_memory"));
}

TEST_F(CApiTest, TakesOptionsOfOtherVersionsAndRefusesMistakes) {
  ASSERT_EQ(Said(isofuse_session_append(session_, RandomTokens(5).data(), 5)), "");
  struct {
    isofuse_generate_options known = {.max_tokens = 2, .top_logprobs = -1};
    int64_t newer = 0;
  } options;
  const auto generate = [&](size_t size) {
    options.known.size = size;
    isofuse_reply_free(std::exchange(reply_, nullptr));
    return Said(isofuse_session_generate(session_, &options.known, &reply_));
  };
  EXPECT_THAT(generate(0), HasSubstr("sizeof"));
  EXPECT_THAT(generate(sizeof options), HasSubstr("top_logprobs"));
  EXPECT_EQ(generate(offsetof(isofuse_generate_options, seed)), "");
  options.newer = 1;
  EXPECT_THAT(generate(sizeof options), HasSubstr("newer"));
  options.known = {.temperature = 1};
  EXPECT_THAT(generate(sizeof options.known), HasSubstr("own_sampling"));
  options.known = {.json_schema = R"({"const": 7})"};
  ASSERT_EQ(generate(sizeof options.known), "");
  EXPECT_EQ(ReadReply().text, "7");

  EXPECT_EQ(Said(isofuse_session_append(session_, nullptr, 3)), "tokens is NULL");
  EXPECT_EQ(Said(isofuse_chat_start(nullptr, nullptr, &chat_)), "model is NULL");
  EXPECT_THAT(Said(isofuse_session_start(model_, nullptr)), HasSubstr("NULL"));
}

TEST(CApiSpeechTest, Transcribes) {
  const std::string path = FixtureModel("whisper");
  std::vector<float> samples(kSpeechSampleRate);
  for (size_t i = 0; i < samples.size(); ++i)
    samples[i] = std::sin(static_cast<float>(i * i) / 9e4f);
  const Transcript expected = Must(
      Must(SpeechModel::Load(path, {.backend = "cpu"})).Transcribe(samples, {.language = "fr"}));
  ASSERT_FALSE(expected.segments.empty());

  const isofuse_load_options load = {.size = sizeof load, .backend = "cpu"};
  isofuse_speech_model* model = nullptr;
  ASSERT_EQ(Said(isofuse_speech_load(path.c_str(), &load, &model)), "");
  EXPECT_STREQ(isofuse_speech_language(model, 2), "fr");
  EXPECT_EQ(isofuse_speech_language(model, 3), nullptr);
  size_t announced = 0;
  const isofuse_transcribe_options options = {
      .size = sizeof options,
      .language = "fr",
      .on_segment = [](void* count, double, double,
                       const char*) { ++*static_cast<size_t*>(count); },
      .user_data = &announced};
  isofuse_transcript* transcript = nullptr;
  EXPECT_THAT(Said(isofuse_transcribe(model, nullptr, 0, nullptr, &transcript)),
              HasSubstr("no samples"));
  ASSERT_EQ(Said(isofuse_transcribe(model, samples.data(), samples.size(), &options, &transcript)),
            "");
  isofuse_speech_free(model);

  EXPECT_STREQ(isofuse_transcript_text(transcript), expected.text.c_str());
  EXPECT_EQ(announced, expected.segments.size());
  Segment first;
  size_t count = 0;
  first.text = isofuse_transcript_segment(transcript, 0, &first.start, &first.end);
  const int32_t* tokens = isofuse_transcript_tokens(transcript, 0, &count);
  first.tokens.assign(tokens, tokens + count);
  EXPECT_EQ(first, expected.segments[0]);
  EXPECT_EQ(isofuse_transcript_segment(transcript, announced, nullptr, nullptr), nullptr);
  isofuse_transcript_free(transcript);
}

}  // namespace
}  // namespace isofuse::testing
