#include "models/text/chat_template.h"

#include <algorithm>
#include <functional>

#include "absl/strings/ascii.h"
#include "models/text/chat_variables.h"
#include "models/text/jinja/error.h"
#include "models/text/jinja/evaluator.h"
#include "models/text/jinja/parser.h"

namespace isofuse {
namespace {

// Marks the end of a message that is to be continued. Its space shows whether the template trims.
constexpr std::string_view kEnding = "THE_MESSAGE_GOES_ON_HERE ";

// A template may put any text into an error.
absl::Status AsOneLine(const absl::Status& error) {
  constexpr size_t kMaxBytes = 400;
  std::string message(error.message());
  if (message.size() > kMaxBytes) {
    size_t end = kMaxBytes;
    while (end > 0 && (message[end] & 0xC0) == 0x80) --end;
    message = message.substr(0, end) + "...";
  }
  std::ranges::replace_if(
      message, [](unsigned char c) { return c < ' '; }, ' ');
  return absl::InvalidArgumentError(message);
}

// What a template wrote of all that the caller gave it.
struct Shown {
  explicit Shown(const jinja::Text& text) {
    for (const auto [begin, end] : text.caller_ranges()) {
      const std::string_view piece = std::string_view(text.bytes()).substr(begin, end - begin);
      bytes += std::ranges::count_if(piece, std::not_fn(absl::ascii_isspace));
      type_keys += piece == "type" ? 1 : 0;
    }
  }

  size_t bytes = 0;  // Apart from white space.
  size_t type_keys = 0;
};

// A template that cannot take text parts need not fail: it may drop them, or print their list.
bool TookTheParts(const jinja::Text& with_parts, const jinja::Text& with_plain_text) {
  const Shown parts(with_parts);
  const Shown plain(with_plain_text);
  return parts.bytes >= plain.bytes && parts.type_keys <= plain.type_keys;
}

absl::StatusOr<jinja::Text> CutAtEnding(const jinja::Text& text) {
  const std::string_view bytes = text.bytes();
  size_t end = bytes.rfind(kEnding.substr(0, kEnding.size() - 1));
  if (end == std::string_view::npos) {
    return jinja::Error("the chat template leaves out the final message, so it cannot go on");
  }
  if (!bytes.substr(end).starts_with(kEnding)) {
    end = jinja::Unstripped(bytes.substr(0, end), jinja::Ends::kRight).end;
  }
  return text.Slice({0, end});
}

// One conversation, tried in each form of its messages.
struct Rendering {
  absl::StatusOr<jinja::Text> In(MessageForm form) {
    const bool continues = options.ending == ChatEnding::kContinueLastMessage;
    ASSIGN_OR_RETURN(ChatVariables made,
                     MakeVariables(messages, options, form, continues ? kEnding : ""));
    has_parts = made.has_parts;
    const jinja::Value* tools = made.variables.Find("tools");
    has_tools = !options.tools_json.empty() && tools->truthy();
    ASSIGN_OR_RETURN(jinja::Text text,
                     jinja::Render(program, std::move(made.variables), options.now));
    return continues ? CutAtEnding(text) : std::move(text);
  }

  absl::StatusOr<jinja::Text> InBestForm() {
    const bool parsed = !takes_argument_strings;
    absl::StatusOr<jinja::Text> given = In({.parsed_arguments = parsed});
    if (given.ok() && !has_parts) return given;
    if (std::ranges::all_of(messages, &std::string::empty, &ChatMessage::fields_json)) return given;
    absl::StatusOr<jinja::Text> plain = In({.plain_content = true, .parsed_arguments = parsed});
    if (!plain.ok() && !given.ok())
      plain = In({.plain_content = true, .parsed_arguments = !parsed});
    if (!plain.ok() || (given.ok() && TookTheParts(*given, *plain))) return given;
    return plain;
  }

  const jinja::Block& program;
  std::span<const ChatMessage> messages;
  ChatTemplateOptions options;
  bool takes_argument_strings;
  bool has_parts = false;
  bool has_tools = false;
};

}  // namespace

struct ChatTemplate::Parsed {
  std::string source;
  jinja::Block program;
};

absl::StatusOr<ChatTemplate> ChatTemplate::Parse(std::string_view source) {
  absl::StatusOr<jinja::Block> program = jinja::Parse(source);
  if (!program.ok()) return AsOneLine(program.status());
  ChatTemplate result;
  result.parsed_ = std::make_shared<const Parsed>(Parsed{std::string(source), *std::move(program)});
  return result;
}

const std::string& ChatTemplate::source() const { return parsed_->source; }

bool ChatTemplate::Mentions(std::string_view text) const {
  return jinja::Find(source(), text) != jinja::kNowhere;
}

absl::StatusOr<RenderedChat> ChatTemplate::Render(std::span<const ChatMessage> messages,
                                                  const ChatTemplateOptions& options) const {
  Rendering rendering{parsed_->program, messages, options, Mentions("arguments is string")};
  const absl::StatusOr<jinja::Text> text = rendering.InBestForm();
  if (!text.ok()) return AsOneLine(text.status());
  if (rendering.has_tools) {
    rendering.options.tools_json.clear();
    const absl::StatusOr<jinja::Text> without = rendering.InBestForm();
    if (without.ok() && without->bytes() == text->bytes()) {
      return jinja::Error("the chat template does not show the model any tools");
    }
  }
  return RenderedChat{text->bytes(), text->caller_ranges()};
}

}  // namespace isofuse
