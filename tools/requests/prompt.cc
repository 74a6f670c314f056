#include "tools/requests/prompt.h"

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "tools/common/failure.h"
#include "tools/requests/document.h"

namespace isofuse::tools {
namespace {

Message ToMessage(Document& fields, size_t number) {
  const auto fail = [&](const char* fault) {
    return Failure(absl::StrFormat("message %d %s", number, fault));
  };
  if (!fields.is_object()) throw fail("is not an object");
  if (!fields["role"].is_string()) throw fail("needs a \"role\" that is a string");
  Message message{.role = fields["role"].get<std::string>()};
  if (message.role.empty()) throw fail("has an empty \"role\"");
  fields.erase("role");
  Document& content = fields["content"];  // Null if it is left out.
  if (content.is_string()) {
    message.content = std::move(content.get_ref<std::string&>());
    fields.erase("content");
  } else if (content.is_null() ? message.role != "assistant" : !content.is_structured()) {
    throw fail("needs a \"content\" that is a string or a list of parts");
  }
  if (!fields.empty()) message.fields_json = fields.dump();
  return message;
}

}  // namespace

std::vector<Message> ToMessages(Document list) {
  if (!list.is_array() || list.empty()) {
    throw Failure(R"(expected an array of at least one {"role", "content"})");
  }
  std::vector<Message> messages;
  for (Document& item : list) messages.push_back(ToMessage(item, messages.size() + 1));
  return messages;
}

Prompt AsConversation(Prompt prompt, bool raw, const std::string& system,
                      const Result<TextCodec>& codec, const ChatFormat& format) {
  // Asking for any of these of a model without a template is an error, which Encode reports.
  const bool wants_template = !system.empty() || !format.chat_template.empty() ||
                              !format.tools_json.empty() || !format.arguments_json.empty();
  auto* text = std::get_if<std::string>(&prompt);
  if (text != nullptr && !raw && (wants_template || (codec && codec->has_chat_template()))) {
    Message message = {"user", std::move(*text)};
    prompt.emplace<std::vector<Message>>().push_back(std::move(message));  // A list would copy it.
  }
  if (system.empty()) return prompt;
  auto* messages = std::get_if<std::vector<Message>>(&prompt);
  if (messages == nullptr) throw Failure("a system message cannot go with raw text or token ids");
  if (messages->front().role == "system") throw Failure("there is a system message already");
  messages->insert(messages->begin(), {"system", system});
  return prompt;
}

ChatPrompt Encode(const Prompt& prompt, const Result<TextCodec>& codec, const ChatFormat& format,
                  const PromptOptions& options, bool starts) {
  const std::optional<int> limit = options.max_tokens;
  const auto fitting = [&](auto encoded) {
    if (!encoded && limit &&
        absl::StrContains(encoded.error().message(),
                          absl::StrFormat("more than %d tokens", *limit))) {
      throw ContextFull(*limit);
    }
    return Must(std::move(encoded));
  };
  if (const auto* messages = std::get_if<std::vector<Message>>(&prompt)) {
    return fitting(Must(codec).EncodeChat(*messages, format, options));
  }
  if (options.continue_final_message) throw Failure("only messages have a final one to continue");
  if (const auto* text = std::get_if<std::string>(&prompt)) {
    std::vector<TokenId> tokens =
        fitting(Must(codec).Encode(*text, /*add_special_tokens=*/starts, limit));
    return {*text, std::move(tokens)};
  }
  const auto& tokens = std::get<std::vector<TokenId>>(prompt);
  if (limit && std::ssize(tokens) > *limit) throw ContextFull(*limit);
  return {.tokens = tokens};
}

}  // namespace isofuse::tools
