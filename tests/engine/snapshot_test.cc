#include <sys/resource.h>

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <iterator>

#include "tests/engine/engine_test.h"
#include "tests/models/fixtures.h"
#include "tests/support/paths.h"
#include "tests/support/scratch_folder.h"

namespace isofuse::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

TEST_P(EngineTest, ASnapshotBringsItsCacheWhereThatIsOfUse) {
  const ScratchFolder folder;
  const auto path = folder.path() / "session";
  const Tokens tokens = RandomTokens(100);
  Session saved = SessionWith(Load(kIdModel), tokens);
  Must(saved.Prefill());
  Must(saved.Save(path));

  for (const bool fusion : {true, false}) {
    const Model model = Load(kIdModel, {.fusion = fusion});
    Session restored = Must(model.RestoreSession(path));
    EXPECT_EQ(Copy(restored.tokens()), tokens);
    EXPECT_EQ(Bits(Must(restored.Logits())),
              Bits(Must(SessionWith(Load(kIdModel, {.fusion = fusion}), tokens).Logits())));
    EXPECT_EQ(model.statistics().computed_tokens, fusion ? 4 : 100);
  }
  EXPECT_THAT(Refusal(Load(kIdModel, {.context = 64}).RestoreSession(path)),
              AllOf(HasSubstr("100"), HasSubstr("64")));
}

// For each kind of state, and for a model that the two fuse differently.
TEST_P(EngineTest, ASnapshotsCacheMovesBetweenPortableDevices) {
  if (GetParam() != "vulkan") GTEST_SKIP() << "only Vulkan can be portable beside the CPU";
  const ScratchFolder folder;
  const auto path = folder.path() / "session";
  const Tokens tokens = RandomTokens(34);
  for (const auto& [name, cache] :
       {std::pair("gemma3", "f16"), {"ministral3", "q8_0"}, {"qwen35-q4_k_m.gguf", "f16"}}) {
    const auto load = [&](const char* backend) {
      return Must(
          Model::Load(FixtureModel(name),
                      {.backend = backend, .context = 64, .portable = true, .kv_cache = cache}));
    };
    for (const auto& [from, to] : {std::pair("cpu", "vulkan"), {"vulkan", "cpu"}}) {
      SCOPED_TRACE(std::string(name) + " from " + from);
      Session saved = SessionWith(load(from), tokens);
      Must(saved.Prefill());
      Must(saved.Save(path));
      const Model model = load(to);
      Session restored = Must(model.RestoreSession(path));
      EXPECT_EQ(Bits(Must(restored.Logits())), Bits(Must(saved.Logits())));
      EXPECT_EQ(model.statistics().computed_tokens, 2);
    }
  }
}

TEST_P(EngineTest, ARestoredChatGoesOnAsTheOriginalDoes) {
  const ScratchFolder folder;
  Chat chat = Must(Load(kTextModel).StartChat({.system = "Be brief."}));
  Must(chat.Send("Hello", Sampled(20)).Collect());
  Must(chat.Save(folder.path() / "chat"));
  Chat restored = Must(Load(kTextModel).RestoreChat(folder.path() / "chat"));
  EXPECT_EQ(Must(restored.Send("Go on", Sampled(20)).Collect()).tokens,
            Must(chat.Send("Go on", Sampled(20)).Collect()).tokens);
}

// Chat::Save wrote the fixture after the two messages below and a reply of four tokens. It stands
// for files that users have, so it is never written anew.
TEST_P(EngineTest, OpensASnapshotOfVersionOne) {
  const auto path = Fixtures() / "snapshots" / "version-1.session";
  const Model model = Load(kTextModel);
  const Chat chat = Must(model.RestoreChat(path));
  ASSERT_EQ(chat.messages().size(), 3);
  EXPECT_EQ(chat.messages()[0], (Message{"system", "Be brief."}));
  EXPECT_EQ(chat.messages()[1], (Message{"user", "Hello"}));

  Session session = Must(model.RestoreSession(path));
  EXPECT_THAT(model.codec()->Decode(session.tokens()), HasSubstr("system\nBe brief.<|im_end|>"));
  EXPECT_EQ(Bits(Must(session.Logits())),
            Bits(Must(SessionWith(Load(kTextModel), session.tokens()).Logits())));
}

// Likewise. The chat had this format, and the model was made to write <|im_start|> twice.
TEST_P(EngineTest, OpensASnapshotOfVersionTwo) {
  const auto path = Fixtures() / "snapshots" / "version-2.session";
  const Model model = Load(kTextModel);
  const char* source =
      "{{ strftime_now('%F') }} {{ tools[0] }} {{ x }}{% for m in messages %} {{ m.content }}"
      "{% endfor %}";
  Chat chat = Must(model.RestoreChat(path));
  EXPECT_EQ(chat.format().chat_template, source);
  Must(chat.Send("Hi", {.max_tokens = 0}).Collect());
  EXPECT_EQ(model.codec()->Decode(chat.tokens()),
            "2025-03-07 f 5 <|im_start|> <|im_start|><|im_start|> Hi");
  EXPECT_EQ(std::ranges::count(chat.tokens(), 1), 2);

  const Chat later = Must(model.RestoreChat(path, {.date = "2026-01-01"}));
  EXPECT_EQ(later.format().date, "2026-01-01");
  EXPECT_EQ(later.format().tools_json, R"(["f"])");
}

TEST_P(EngineTest, SavingReplacesNoFileOfAnotherKindUnlessItIsEmpty) {
  const ScratchFolder folder;
  const Session session = SessionWith(Load(kIdModel), RandomTokens(3));
  for (const char* bytes : {"i", "GGUF and so on"}) {
    EXPECT_THAT(Refusal(session.Save(folder.Write("a", bytes))), HasSubstr("not be replaced"));
    EXPECT_EQ(ReadBytes(folder.path() / "a"), bytes);
  }
  Must(session.Save(folder.Write("a", "")));
  Must(session.Save(folder.path() / "a"));
}

TEST_P(EngineTest, RefusesASnapshotThatIsTruncatedAlteredOrOfAnotherModel) {
  const ScratchFolder folder;
  const auto path = folder.path() / "session";
  const Model model = Load(kTextModel);
  Session session = SessionWith(model, RandomTokens(40));
  Must(session.Prefill());
  Must(session.Save(path));
  EXPECT_THAT(Refusal(Load("llama-q4_k_m.gguf").RestoreSession(path)), HasSubstr("another model"));
  EXPECT_THAT(Refusal(model.RestoreChat(path)), HasSubstr("not a chat"));

  const std::string whole = ReadBytes(path);
  const auto refusal = [&](const std::string& bytes) {
    std::ofstream(path, std::ios::binary) << bytes;
    return Refusal(model.RestoreSession(path));
  };
  EXPECT_THAT(refusal(whole + "x"), HasSubstr("damaged"));
  for (size_t at = 1; at < whole.size(); at += at < 64 ? 1 : 397) {
    EXPECT_THAT(refusal(whole.substr(0, at)), HasSubstr("truncated")) << at;
    std::string altered = whole;
    altered[at] ^= 0x10;
    const char* cause = at < 8    ? "not a session snapshot"
                        : at < 12 ? "version"
                                  : "damaged|truncated";
    EXPECT_THAT(refusal(altered), ::testing::ContainsRegex(cause)) << at;
  }
  EXPECT_EQ(refusal(whole), "(no error)");
}

// Saves with room for only part of the file. The kernel sends SIGXFSZ in mid-write.
[[noreturn]] void SaveWithoutRoom(const std::filesystem::path& path, void (*on_signal)(int)) {
  const Model model = Must(Model::Load(FixtureModel(kIdModel), {.backend = "cpu", .threads = 1}));
  Session session = SessionWith(model, RandomTokens(100));
  Must(session.Prefill());
  constexpr rlimit kNoCoreDump = {0, 0};
  constexpr rlimit kRoom = {5000, 5000};
  setrlimit(RLIMIT_CORE, &kNoCoreDump);
  setrlimit(RLIMIT_FSIZE, &kRoom);
  std::signal(SIGXFSZ, on_signal);
  std::fputs(Refusal(session.Save(path)).c_str(), stderr);
  std::_Exit(1);
}

TEST(SnapshotDeathTest, AFailedOrKilledSaveLeavesTheEarlierFileWhole) {
  const ScratchFolder folder;
  const auto path = folder.path() / "session";
  const Model model = Must(Model::Load(FixtureModel(kIdModel), {.backend = "cpu", .threads = 1}));
  const Session session = SessionWith(model, RandomTokens(10));
  Must(session.Save(path));

  EXPECT_THAT(Refusal(session.Save(folder.path())), HasSubstr("not a regular file"));
  EXPECT_THAT(Refusal(session.Save(folder.path() / "absent" / "session")), HasSubstr("No such"));
  EXPECT_EXIT(SaveWithoutRoom(path, SIG_IGN), ::testing::ExitedWithCode(1), "too large");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
  EXPECT_EXIT(SaveWithoutRoom(path, SIG_DFL), ::testing::KilledBySignal(SIGXFSZ), "");
  EXPECT_EQ(Copy(Must(model.RestoreSession(path)).tokens()), RandomTokens(10));
}

}  // namespace
}  // namespace isofuse::testing
