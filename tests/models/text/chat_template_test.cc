#include "models/text/chat_template.h"

#include <pthread.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>

#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "tests/support/paths.h"
#include "tests/support/status_matchers.h"

namespace isofuse {
namespace {

using Json = nlohmann::ordered_json;
using ::isofuse::testing::FailsWith;
using ::isofuse::testing::IsOk;
using ::testing::Not;

Json Fixture(const std::string& name) {
  return Json::parse(testing::ReadBytes(testing::Fixtures() / "templates" / name));
}

absl::StatusOr<RenderedChat> Render(const std::string& source,
                                    const std::vector<ChatMessage>& messages = {},
                                    const ChatTemplateOptions& options = {}) {
  ASSIGN_OR_RETURN(const ChatTemplate parsed, ChatTemplate::Parse(source));
  return parsed.Render(messages, options);
}

// With the settings of the fixtures' generate.py.
absl::StatusOr<RenderedChat> RenderConversation(const std::string& source,
                                                const Json& conversation) {
  std::vector<ChatMessage> messages;
  for (const Json& message : conversation["messages"]) {
    messages.push_back({.role = message["role"], .fields_json = message.dump()});
  }
  const auto json = [&](const char* key) {
    return conversation.contains(key) ? conversation[key].dump() : "";
  };
  const absl::Time now = absl::FromCivil(absl::CivilHour(2025, 3, 7, 12), absl::UTCTimeZone());
  ChatEnding ending = ChatEnding::kOpenNewTurn;
  if (!conversation.value("add_generation_prompt", true)) ending = ChatEnding::kNothing;
  if (conversation.contains("continue")) ending = ChatEnding::kContinueLastMessage;
  return Render(source, messages,
                {.ending = ending,
                 .bos_token = "<s>",
                 .eos_token = "</s>",
                 .tools_json = json("tools"),
                 .arguments_json = json("arguments"),
                 .now = absl::ToChronoTime(now)});
}

std::string Digest(const std::string& text) {
  uint64_t state = 0xCBF29CE484222325;
  for (const unsigned char byte : text) state = (state ^ byte) * 0x100000001B3;
  return absl::StrFormat("%016x", state);
}

std::string Repeated(const std::string& text, int times) {
  std::string repeated;
  for (int i = 0; i < times; ++i) repeated += text;
  return repeated;
}

// The text with «» around what came from the caller, or the error.
std::string Marked(const std::string& source, const ChatMessage& message,
                   const ChatTemplateOptions& options = {}) {
  auto rendered = Render(source, {message}, options);
  if (!rendered.ok()) return rendered.status().ToString();
  auto& [text, ranges] = *rendered;
  std::ranges::reverse(ranges);
  for (const auto& [begin, end] : ranges) text.insert(end, "»").insert(begin, "«");
  return text;
}

TEST(ChatTemplate, SpeaksTheLanguageAsJinjaDoes) {
  const Json fixture = Fixture("language.json");
  ASSERT_GT(fixture["texts"].size(), 100);
  for (const auto& [source, expected] : fixture["texts"].items()) {
    const auto rendered = RenderConversation(source, fixture["context"]);
    if (expected.is_null()) {
      EXPECT_THAT(rendered, Not(IsOk())) << source;
    } else {
      EXPECT_EQ(rendered.ok() ? rendered->text : rendered.status().ToString(),
                expected.get<std::string>())
          << source;
    }
  }
}

TEST(ChatTemplate, RendersRealTemplatesAsTransformersDoes) {
  const auto data = testing::ThirdPartyData();
  if (!data) GTEST_SKIP() << "needs ISOFUSE_TEST_DATA";
  const Json fixture = Fixture("rendered.json");
  for (const auto& file : std::filesystem::directory_iterator(*data / "templates")) {
    const std::string name = file.path().filename();
    ASSERT_TRUE(fixture["digests"].contains(name)) << "run generate.py for " << name;
    for (const auto& [title, expected] : fixture["digests"][name].items()) {
      const auto rendered =
          RenderConversation(testing::ReadBytes(file), fixture["conversations"][title]);
      EXPECT_EQ(rendered.ok() ? Json(Digest(rendered->text)) : Json(), expected)
          << name << ", " << title << ": "
          << (rendered.ok() ? rendered->text : rendered.status().ToString());
    }
  }
}

TEST(ChatTemplate, FollowsMessagesThroughStringOperations) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"{{ '<' + m.role + '>' + c ~ '<end>' }}", "<user>« a<end>\"é »<end>"},
      {"{{ ('[' + c + ']')[1:3] }}{{ c|trim }}", "« aa<end>\"é»"},
      {"{{ ('[' + c + ']')[::-1] }}", "]« é\">dne<a »["},
      {"{{ c.split('<end>')|join('<end>') }}", "« a»<end>«\"é »"},
      {"{{ c.replace('a', '<b>')|upper }}", "« »<B>«<END>\"É »"},
      {"{{ c|tojson(ensure_ascii=true) }}", "\"« a<end>\\\"\\u00e9 »\""},
      {"{{ [c] }}", "['« a<end>\"é »']"},
      {"{{ '<%s>' % c[1] }}{{ '<{}>'.format(c[1]) }}", "<«a»><«a»>"},
      {"{% for x in c[1:3] %}{{ x * 2 }},{% endfor %}", "«aa»,«<<»,"},
      {"{% macro f(x) %}({{ x }}){% endmacro %}{{ f(c[1])|indent(1, true) }}", " («a»)"},
      {"{{ m.calls|tojson }}", "{\"«k»\": [\"«<end>»\", 1]}"},
  };
  const ChatMessage message{"user", " a<end>\"é ", R"({"calls": {"k": ["<end>", 1]}})"};
  for (const auto& [source, expected] : cases) {
    EXPECT_EQ(Marked("{% set m = messages[0] %}{% set c = m.content %}" + source, message),
              expected);
  }
}

TEST(ChatTemplate, AllThatACallerSuppliesIsMarkedAsTheirs) {
  EXPECT_EQ(Marked("<|{{ messages[0].role }}|>", {"end"}), "<|«end»|>");
  EXPECT_EQ(Marked("<|{{ messages[0].role }}|>", {"user"}), "<|user|>");
  EXPECT_EQ(Marked("{{ strftime_now(messages[0].content) }}", {"user", "<end>%Y"}), "«<end>1970»");
  EXPECT_EQ(Marked("{{ tools|tojson }}{{ x }}", {},
                   {.tools_json = R"([{"<a>": "<b>"}])", .arguments_json = R"({"x": "<c>"})"}),
            R"([{"«<a>»": "«<b>»"}]«<c>»)");
  EXPECT_EQ(Marked("{{ messages[0].content }}", {"assistant", "a<end><end>", "", {{1, 6}}}),
            "«a»<end>«<end>»");
}

TEST(ChatTemplate, GivesPlainContentToTemplatesThatTakeNoOther) {
  const ChatMessage parts{
      "user", "", R"({"content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]})"};
  const std::string start = "{% set c = messages[0].content %}";
  for (const char* source : {"{{ '' + c }}", "{{ c }}", "{{ c|trim }}", "{{ c if c is string }}"}) {
    EXPECT_EQ(Marked(start + source, parts), "«ab»") << source;
  }
  EXPECT_EQ(Marked(start + "{% for p in c %}[{{ p.text }}]{% endfor %}", parts), "[«a»][«b»]");
  EXPECT_EQ(Marked(start + "{{ '[' + c + ']' }}", {"assistant", "", R"({"content": null})"}), "[]");
}

// The limits allow these, and the optimised build has to get by with a quarter of a megabyte.
TEST(ChatTemplate, TheDeepestTemplatesFitASmallStack) {
  const auto nest = [](const std::string& open, const std::string& core, const std::string& close,
                       int times) { return Repeated(open, times) + core + Repeated(close, times); };
  std::vector<std::string> sources = {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
                                      "{% macro f(x=f()) %}{% endmacro %}{{ f() }}",
                                      "{{ 1" + Repeated("|abs", 250) + " }}",
                                      "{% macro f() %}{{ " + nest("f(", "", ")", 60) +
                                          " }}{% endmacro %}{{ " + nest("f(", "", ")", 60) + " }}"};
  for (const auto& [open, close] : {std::pair("(", ")"),
                                    {"[", "]"},
                                    {"{1:", "}"},
                                    {"f(", ")"},
                                    {"1|f(", ")"},
                                    {"0 or 1 == 1 + (", ")"},
                                    {"1 == a[", "]"},
                                    {"1 == 1 is f [", "]"}}) {
    const std::string print = "{{ " + nest(open, "1", close, 63) + " }}";
    sources.push_back(nest("{% for a in [1] %}", print, "{% endfor %}", 64));
    sources.push_back(nest("{% set a %}", print, "{% endset %}", 64));
  }
  const auto render_all = [](void* all) -> void* {
    for (const std::string& source : *static_cast<std::vector<std::string>*>(all)) {
      EXPECT_THAT(ChatTemplate::Parse(source), IsOk());
      Render(source).IgnoreError();
    }
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, ISOFUSE_TEMPLATE_STACK_KB << 10);
  pthread_t thread;
  ASSERT_EQ(pthread_create(&thread, &attributes, render_all, &sources), 0);
  pthread_join(thread, nullptr);
}

TEST(ChatTemplate, NamesWhatItDoesNotSupport) {
  EXPECT_THAT(Render("\n{% include 'a' %}"), FailsWith("line 2: the tag 'include' is not"));
  EXPECT_THAT(Render("{% for a in [] recursive %}{% endfor %}"), FailsWith("recursive loops"));
  EXPECT_THAT(Render("\n\n{{ 'a'|wordwrap }}"), FailsWith("line 3: the filter 'wordwrap' is not"));
  EXPECT_THAT(Render("{{ 'a' is lower }}"), FailsWith("the test 'lower' is not"));
  EXPECT_THAT(Render("{{ 'a'.zfill(2) }}"), FailsWith("the method 'zfill' of a string is not"));
  EXPECT_THAT(Render("{% set f = 'a'.upper %}{{ f() }}"), FailsWith("cannot call 'f'"));
  EXPECT_THAT(Render("{{ '%5.1f' % 1 }}"), FailsWith("supports only"));
  EXPECT_THAT(Render("{{ 2 ** 64 }}"), FailsWith("too large"));
  EXPECT_THAT(Render("{{ range(2) }}"), FailsWith("cannot write a view"));
  EXPECT_THAT(Render("{{ raise_exception('one\\ntwo') }}"), FailsWith("one two"));
}

TEST(ChatTemplate, ChecksItsInputs) {
  EXPECT_EQ(Marked("\xEF\xBB\xBFplain", {}), "plain");
  EXPECT_THAT(Render("ab\xFF"), FailsWith("offset 2"));
  EXPECT_THAT(Render("", {{"user", "", "{]"}}), FailsWith("message 1: not valid JSON at byte 1"));
  EXPECT_THAT(Render("", {}, {.tools_json = "{}"}), FailsWith("tools: expected a JSON array"));
  EXPECT_THAT(Render("", {}, {.arguments_json = "[]"}), FailsWith("expected a JSON object"));
  EXPECT_THAT(Render("", {}, {.tools_json = Repeated("[", 100'000)}), FailsWith("deeper than 64"));
}

TEST(ChatTemplate, BoundsTheSource) {
  EXPECT_THAT(Render(std::string(300'000, 'a')), FailsWith("longer than 262144 bytes"));
  for (const char* opening : {"(", "[", "not ", "-", "a(", "1 if 1 else ", "a.b + ", "a|b or "}) {
    EXPECT_THAT(Render("{{ " + Repeated(opening, 10'000) + "1 }}"), FailsWith("deeper")) << opening;
  }
  EXPECT_THAT(Render("{{ a" + Repeated(".b", 10'000) + " }}"), FailsWith("deeper"));
  EXPECT_THAT(Render("{% for " + Repeated("(", 10'000) + " %}"), FailsWith("deeper"));
  EXPECT_THAT(Render(Repeated("{% if 1 %}", 10'000)), FailsWith("deeper"));
}

TEST(ChatTemplate, BoundsTheWork) {
  const auto growing = [](const std::string& first, const std::string& next) {
    return Render("{% set s = namespace(x=" + first +
                  ") %}{% for i in range(99) %}{% set s.x = " + next + " %}{% endfor %}");
  };
  EXPECT_THAT(growing("'a'", "s.x + s.x"), FailsWith("longer than 16777216 bytes"));
  EXPECT_THAT(growing("'aaaa'", "s.x.replace('a', s.x)"), FailsWith("longer than"));
  EXPECT_THAT(growing("[1]", "s.x + s.x"), FailsWith("steps"));
  EXPECT_THAT(growing("1", "[s.x, s.x]"), FailsWith("parts"));
  EXPECT_THAT(growing("1", "[s.x]"), FailsWith("nests deeper"));
  EXPECT_THAT(Render("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"), FailsWith("deeper"));
  EXPECT_THAT(
      Render("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}"),
      FailsWith("steps"));
  EXPECT_THAT(Render("{% for a in range(9999) %}{{ 'a' * 9 ** 2 * 99 }}{% endfor %}"),
              FailsWith("longer than"));
  EXPECT_THAT(Render("{{ [] * 10 ** 18 }}"), FailsWith("steps"));
}

TEST(ChatTemplate, RendersALongConversationWithinTheBounds) {
  const std::vector<ChatMessage> messages(4000, {"user", std::string(1000, 'a')});
  ASSERT_OK_AND_ASSIGN(
      const RenderedChat rendered,
      Render("{% for m in messages %}{{ '<' + m.role + '>' + m.content|trim + '.' }}{% endfor %}",
             messages));
  EXPECT_EQ(rendered.text.size(), 4000 * 1007);
  EXPECT_EQ(rendered.caller_ranges.size(), 4000);
}

TEST(ChatTemplate, SplicedTemplatesGiveSoundRangesOrOneLine) {
  const Json fixture = Fixture("language.json");
  std::vector<std::string> sources;
  for (const auto& entry : fixture["texts"].items()) sources.push_back(entry.key());
  const std::string arguments = fixture["context"]["arguments"].dump();
  std::mt19937 random(1);
  for (int i = 0; i < 20'000; ++i) {
    std::string source = sources[random() % sources.size()];
    const std::string& donor = sources[random() % sources.size()];
    const size_t from = random() % donor.size();
    const std::string graft = donor.substr(from, random() % 12);
    const size_t at = random() % source.size();
    source.replace(at, random() % 6, graft);
    const auto rendered = Render(source, {{"user", "é\xFF a"}}, {.arguments_json = arguments});
    if (!rendered.ok()) {
      ASSERT_EQ(rendered.status().message().find('\n'), std::string::npos) << source;
      continue;
    }
    size_t end = 0;
    for (const ByteRange& range : rendered->caller_ranges) {
      ASSERT_TRUE(end <= range.begin && range.begin < range.end) << source;
      end = range.end;
    }
    ASSERT_LE(end, rendered->text.size()) << source;
  }
}

}  // namespace
}  // namespace isofuse
