// Content, reasoning and tool calls, in the conventions of the publishers' templates.
#include <nlohmann/json.hpp>

#include "engine/text/replies/reply_parser.h"
#include "isofuse/c_api.h"
#include "tests/engine/engine_test.h"
#include "tests/engine/scripted_model.h"

namespace isofuse::testing {
namespace {

using OrderedJson = nlohmann::ordered_json;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

constexpr const char* kTools = R"([
  {"type": "function", "function": {"name": "go", "description": "Go.", "parameters": {
    "type": "object", "required": ["a", "b"], "properties": {
      "a": {"type": "string", "maxLength": 20}, "b": {"type": "integer", "minimum": -9, "maximum": 9},
      "c": {"type": "boolean"}, "d": {"type": "array", "items": {"enum": ["x", 2.5]}, "maxItems": 2},
      "e": {"type": "string", "enum": ["12"]}}}}},
  {"type": "function", "function": {"name": "go_on", "description": "On.", "parameters": {}}}])";
constexpr const char* kArguments =
    R"({"a": "é \"}\n<", "b": -3, "c": true, "d": ["x", 2.5], "e": "12"})";

// One publisher's template. `lead` and `calls` stand in for what it does not render itself.
struct Family {
  const char* name;
  const char* file;
  std::vector<std::string> markers;
  const char* end;  // Of a reply that has calls.
  bool reasons = false;
  size_t most_calls = 2;
  const char* content = "";
  const char* lead = "";
  const char* calls = "";
};

const std::vector<std::string> kQwenMarkers = {"<tool_call>", "</tool_call>", "<think>",
                                               "</think>"};
const std::vector<Family> kFamilies = {
    {"Qwen2", "templates/Qwen-Qwen2.5-7B-Instruct", {}, "<|im_end|>", false, 2, "I <will>."},
    {"Qwen3", "templates/Qwen-Qwen3-0.6B", kQwenMarkers, "<|im_end|>", true, 2, "I <will>."},
    {"Qwen35", "templates/Qwen3.5-4B", kQwenMarkers, "<|im_end|>", true, 2, "I <will>."},
    {"QwenCoder", "tool-templates/Qwen3-Coder", kQwenMarkers, "<|im_end|>", false, 2, "I <will>."},
    {"Harmony",
     "tool-templates/openai-gpt-oss-120b",
     {"<|start|>", "<|end|>", "<|channel|>", "<|message|>", "<|constrain|>"},
     "<|call|>",
     true,
     1},
    {"Gemma4",
     "tool-templates/google-gemma-4-31B-it",
     {"<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", "<|\"|>"},
     "<|tool_response>",
     true},
    {"MistralNemo", "templates/mistralai-Mistral-Nemo-Instruct-2407", {"[TOOL_CALLS]"}, "</s>"},
    {"MistralSmall",
     "tool-templates/Mistral-Small-3.2-24B-Instruct-2506",
     {"[TOOL_CALLS]", "[CALL_ID]", "[ARGS]"},
     "</s>"},
    {"Llama3", "templates/meta-llama-Llama-3.2-3B-Instruct", {}, "<|eot_id|>", false, 1},
    // The form of the calls is that of the model's card.
    {"Lfm2",
     "tool-templates/LFM2.5-Instruct",
     {"<|tool_call_start|>", "<|tool_call_end|>"},
     "<|im_end|>",
     false,
     2,
     "I <will>.",
     "",
     R"(<|tool_call_start|>[go(a="é \"}\n<", b=-3, c=True, d=["x", 2.5], e="12"), go_on()]<|tool_call_end|>)"},
    {"DeepSeekR1",
     "templates/deepseek-ai-DeepSeek-R1-Distill-Qwen-32B",
     {"<｜tool▁calls▁begin｜>", "<｜tool▁sep｜>", "</think>"},
     "<｜end▁of▁sentence｜>",
     true,
     2,
     "",
     "Hm, 1 < 2.\n</think>\n"},
};

void PrintTo(const Family& family, std::ostream* out) { *out << family.name; }

// Names and arguments, which compare as JSON.
OrderedJson Described(const std::vector<ToolCall>& calls) {
  OrderedJson all = OrderedJson::array();
  for (const ToolCall& call : calls)
    all.push_back({call.name, OrderedJson::parse(call.arguments_json)});
  return all;
}

class FamilyTest : public ::testing::TestWithParam<Family> {
 protected:
  void SetUp() override {
    if (!ThirdPartyData()) GTEST_SKIP() << "needs ISOFUSE_TEST_DATA";
    // DeepSeek-R1's template does not show tools, and is given a line that does.
    format_.chat_template = *GetParam().lead != 0 ? "{{ tools|tojson }}" : "";
    format_.chat_template += ReadBytes(*ThirdPartyData() / GetParam().file += ".jinja");
    calls_.resize(GetParam().most_calls);
  }

  // What the template renders for the assistant's turn after the question.
  std::string RenderAnswer() const {
    const Family& family = GetParam();
    OrderedJson fields = {{"tool_calls", OrderedJson::array()}};
    if (family.reasons) fields["reasoning_content"] = kThought;
    for (const auto& [id, name, arguments] : calls_) {
      const OrderedJson function = {{"name", name}, {"arguments", OrderedJson::parse(arguments)}};
      fields["tool_calls"].push_back({{"id", id}, {"type", "function"}, {"function", function}});
    }
    const ChatTemplate jinja = ChatTemplate::Parse(format_.chat_template).value();
    ChatTemplateOptions options = {
        .eos_token = "</s>", .tools_json = kTools, .arguments_json = format_.arguments_json};
    std::vector<ChatMessage> messages = {{"user", "Go?"}};
    const std::string prompt = jinja.Render(messages, options).value().text;
    messages.push_back({"assistant", family.content + std::string(family.calls), fields.dump()});
    options.ending = ChatEnding::kNothing;
    const std::string whole = jinja.Render(messages, options).value().text;
    const size_t begin = std::ranges::mismatch(whole, prompt).in1 - whole.begin();
    const size_t start = *family.lead != 0 ? whole.rfind('<', begin) : begin;
    return family.lead + whole.substr(start, whole.find(family.end, start) - start);
  }

  void ExpectTheAnswer(const Completion& parts) const {
    EXPECT_EQ(parts.content, GetParam().content);
    EXPECT_EQ(parts.reasoning, GetParam().reasons ? kThought : "");
    EXPECT_EQ(Described(parts.tool_calls), Described(calls_));
  }

  static constexpr const char* kThought = "Hm, 1 < 2.";
  const std::vector<Message> question_ = {{"user", "Go?"}};
  ChatFormat format_ = {.tools_json = kTools, .arguments_json = R"({"enable_thinking": true})"};
  std::vector<ToolCall> calls_ = {{"call00001", "go", kArguments}, {"call00002", "go_on", "{}"}};
};

INSTANTIATE_TEST_SUITE_P(, FamilyTest, ::testing::ValuesIn(kFamilies),
                         [](const auto& family) { return family.param.name; });

Completion Parse(const ReplyFormat& format, std::string_view text, size_t piece, bool cut_off) {
  Completion parts;
  ReplyParser parser(format);
  for (size_t at = 0; at < text.size(); at += piece) parser.Push(text.substr(at, piece), parts);
  parser.Finish(cut_off, parts);
  return parts;
}

TEST_P(FamilyTest, ARenderedAnswerParsesBackHoweverItIsCut) {
  const TextCodec codec = Must(TextCodec::Load(FixtureModel(kTextModel)));
  const auto format = Must(codec.EncodeChat(question_, format_)).reply_format;
  const std::string text = RenderAnswer();
  SCOPED_TRACE(text);
  for (const size_t piece : {1, 2, 3, 5, 7, 11, 16, 1000}) {
    ExpectTheAnswer(Parse(*format, text, piece, false));
  }
  // A reply that ends early has some of the calls, and never part of one.
  for (size_t size = 0; size < text.size(); ++size) {
    const std::vector<ToolCall> some = Parse(*format, text.substr(0, size), 9, true).tool_calls;
    ASSERT_LE(some.size(), calls_.size());
    EXPECT_EQ(Described(some), Described({calls_.begin(), calls_.begin() + some.size()})) << size;
  }
}

TEST_P(FamilyTest, AChatStreamsTheAnswerAndTakesTheResults) {
  const std::string text = RenderAnswer();
  const Model model = ScriptedModel(GetParam().markers).Writing({text}, /*context=*/3072);
  Chat chat = Must(model.StartChat({.history = question_, .format = format_}));
  Reply reply = chat.Answer({.max_tokens = 400});
  Completion streamed;
  while (reply.Next()) {
    streamed.content += reply.content_piece();
    streamed.reasoning += reply.reasoning_piece();
  }
  const Completion whole = Must(reply.Collect());
  EXPECT_EQ(whole.text, text);
  EXPECT_EQ(whole.finish_reason, FinishReason::kToolCalls);
  streamed.tool_calls = whole.tool_calls;
  ExpectTheAnswer(streamed);

  for (const ToolCall& call : whole.tool_calls) {
    Must(chat.Add({"tool", "Gone.", OrderedJson{{"tool_call_id", call.id}}.dump()}));
  }
  Must(chat.Answer({.max_tokens = 0}).Collect());
  const std::string shown = model.codec()->Decode(chat.tokens());
  EXPECT_THAT(shown.substr(shown.find("Go?")), AllOf(HasSubstr("-3"), HasSubstr("Gone.")));
}

// The weights are random, so only the constraint makes anything come out right.
TEST_P(FamilyTest, ARequiredCallIsHeldToItsSchema) {
  const Model model = ScriptedModel(GetParam().markers).Writing({}, /*context=*/3072);
  const ChatPrompt prompt = Must(model.codec()->EncodeChat(question_, format_));
  std::vector<Request> requests;
  for (uint64_t seed = 0; seed < 3; ++seed) {
    requests.push_back({prompt.tokens,
                        {.temperature = 3,
                         .top_k = 0,
                         .seed = seed,
                         .reply_format = prompt.reply_format,
                         .tool_choice = "go",
                         .reasoning_budget = 3}});
  }
  for (const Result<Completion>& outcome : model.GenerateBatch(requests)) {
    const Completion answer = Must(outcome);
    ASSERT_THAT(answer.tool_calls, SizeIs(1)) << answer.text;
    const OrderedJson arguments = OrderedJson::parse(answer.tool_calls[0].arguments_json);
    EXPECT_EQ(answer.tool_calls[0].name, "go");
    EXPECT_TRUE(arguments.at("a").is_string()) << answer.text;
    EXPECT_LE(std::abs(arguments.at("b").get<int>()), 9);
    EXPECT_EQ(arguments.value("e", "12"), "12");
    EXPECT_TRUE(arguments.value("c", OrderedJson(true)).is_boolean());
  }
}

const ChatFormat kThinker = {
    .chat_template = "{# <think> <tool_call> #}{{ 'tools' if tools }}{{ messages|last }}:"};
constexpr const char* kCall = "<tool_call>\n{\"name\": \"go_on\", \"arguments\": {}}\n</tool_call>";

Result<Completion> AnswerOf(const Model& model, const GenerateOptions& options,
                            const char* tools = kTools) {
  ChatOptions chat = {.format = kThinker};
  chat.format.tools_json = tools;
  return Must(model.StartChat(chat)).Send("Go?", options).Collect();
}

TEST(ToolCalls, FollowTheChoiceOfTools) {
  const std::string two = kCall + std::string("\n") + kCall;
  const Model model = ScriptedModel(kQwenMarkers).Writing({two});
  const Completion both = Must(AnswerOf(model, {}));
  ASSERT_THAT(both.tool_calls, SizeIs(2));
  EXPECT_NE(both.tool_calls[0].id, both.tool_calls[1].id);
  EXPECT_THAT(Must(AnswerOf(model, {.parallel_tool_calls = false})).tool_calls, SizeIs(1));
  EXPECT_THAT(Must(AnswerOf(model, {.max_tokens = 9, .tool_choice = "none"})).text,
              ::testing::Not(HasSubstr("<tool_call>")));
  EXPECT_THAT(Refusal(AnswerOf(model, {.tool_choice = "stay"})), HasSubstr("stay"));
  EXPECT_THAT(Refusal(AnswerOf(model, {.tool_choice = "required"}, "")), HasSubstr("no tools"));

  const Completion cut = Must(AnswerOf(model, {.max_tokens = std::ssize(both.tokens) - 2}));
  EXPECT_THAT(cut.tool_calls, SizeIs(1));
  EXPECT_EQ(cut.finish_reason, FinishReason::kMaxTokens);
  EXPECT_THAT(cut.content, IsEmpty());
}

TEST(ToolCalls, OneThatWasCutOffCanBeContinued) {
  const Model model = ScriptedModel(kQwenMarkers).Writing({"<think>é</think>", kCall});
  Chat chat = Must(model.StartChat({.format = {kThinker.chat_template, kTools}}));
  EXPECT_THAT(Must(chat.Send("Go?", {.max_tokens = 2}).Collect()).content, IsEmpty());
  const Completion middle = Must(chat.Continue({.max_tokens = 20}).Collect());
  EXPECT_EQ(middle.reasoning, "é");
  EXPECT_THAT(middle.tool_calls, IsEmpty());
  EXPECT_THAT(Must(chat.Continue().Collect()).tool_calls, SizeIs(1));
  EXPECT_EQ(chat.messages().back().content, std::string("<think>é</think>") + kCall);
}

TEST(ToolCalls, ThatATemplateDoesNotReadAreWrittenIntoTheContent) {
  const ScriptedModel folder({"<|tool_call_start|>", "<|tool_call_end|>"});
  const std::vector<Message> messages = {{"assistant", "", R"({"content": null, "tool_calls": [
      {"function": {"name": "go", "arguments": "{\"a\": \"<|tool_call_end|>\", \"c\": true}"}}]})"}};
  const ChatPrompt prompt = Must(folder.codec().EncodeChat(
      messages, {.chat_template = "{# List of tools: #}{{ messages[0].content }}"}));
  EXPECT_EQ(prompt.text,
            R"(<|tool_call_start|>[go(a="<|tool_call_end|>", c=True)]<|tool_call_end|>)");
  EXPECT_EQ(std::ranges::count(prompt.tokens, folder.Id("<|tool_call_end|>")), 1);
}

TEST(Reasoning, ComesBeforeASchemaOrARegexAndKeepsToItsBudget) {
  const Model model =
      ScriptedModel({}, kQwenMarkers).Writing({"<think>Let me see.</think>\n\nYes"});
  const Completion held = Must(AnswerOf(model, {.json_schema = R"({"const": [1]})"}, ""));
  EXPECT_EQ(held.reasoning, "Let me see.");
  EXPECT_EQ(OrderedJson::parse(held.content), OrderedJson::array({1}));
  const Completion brief = Must(AnswerOf(model, {.regex = "No|Nay", .reasoning_budget = 3}, ""));
  EXPECT_EQ(brief.reasoning, "Let");
  EXPECT_THAT(brief.content, ::testing::AnyOf("No", "Nay"));
}

TEST(ToolCalls, DoNotBeginWithinContentThatIsHeldToAPattern) {
  const std::string text = std::string("So:") + kCall;
  const Model model = ScriptedModel({}, kQwenMarkers).Writing({text});
  const Completion answer = Must(AnswerOf(model, {.regex = "So:[^!]*"}));
  EXPECT_EQ(answer.content, text);
  EXPECT_THAT(answer.tool_calls, IsEmpty());
}

TEST(ToolCalls, ReachTheCApi) {
  const ScriptedModel folder(kQwenMarkers);
  folder.Writing({"<think>Hm</think>So:", kCall});
  const isofuse_load_options load = {.size = sizeof load, .backend = "cpu", .threads = 1};
  const isofuse_chat_options start = {
      .size = sizeof start, .chat_template = kThinker.chat_template.c_str(), .tools_json = kTools};
  isofuse_model* model = nullptr;
  isofuse_chat* chat = nullptr;
  isofuse_reply* reply = nullptr;
  ASSERT_EQ(isofuse_model_load(folder.path().c_str(), &load, &model), nullptr);
  ASSERT_EQ(isofuse_chat_start(model, &start, &chat), nullptr);
  ASSERT_EQ(isofuse_chat_send(chat, "user", "Go?", nullptr, &reply), nullptr);
  std::string content;
  std::string reasoning;
  while (isofuse_reply_next(reply)) {
    content += isofuse_reply_content_piece(reply, nullptr);
    reasoning += isofuse_reply_reasoning_piece(reply, nullptr);
  }
  EXPECT_EQ(reasoning + content, "HmSo:");
  EXPECT_STREQ(isofuse_reply_finish_reason(reply), "tool_calls");
  isofuse_tool_call call;
  ASSERT_TRUE(isofuse_reply_tool_call(reply, 0, &call));
  EXPECT_STREQ(call.name, "go_on");
  EXPECT_STREQ(call.arguments_json, "{}");
  EXPECT_FALSE(isofuse_reply_tool_call(reply, 1, &call));
  isofuse_reply_free(reply);
  isofuse_chat_free(chat);
  isofuse_model_free(model);
}

}  // namespace
}  // namespace isofuse::testing
