#include "tools/cli/prompt.h"

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "tools/cli/requests.h"
#include "tools/common/failure.h"
#include "tools/common/text.h"

namespace isofuse::tools::cli {
namespace {

std::vector<TokenId> ParseTokenIds(const std::string& list) {
  std::vector<TokenId> tokens;
  for (const absl::string_view id : absl::StrSplit(list, ',')) {
    if (!absl::SimpleAtoi(id, &tokens.emplace_back()) || tokens.back() < 0) {
      throw UsageError(absl::StrFormat("--token-ids: '%s' is not a token id", id));
    }
  }
  return tokens;
}

// A question comes after the text that it is about, and an empty line.
std::string ReadPromptText(const InputArguments& input) {
  std::string question(input.text ? CheckText(*input.text, "the prompt") : "");
  if (input.text && !input.file) return question;
  std::string text = ReadText(input.file.value_or("-"));
  if (!text.empty() && !question.empty()) text += text.ends_with('\n') ? "\n" : "\n\n";
  text += question;
  return text;
}

}  // namespace

// An empty file would pass for no file.
std::string ReadOptionalText(const std::string& path) {
  if (path.empty()) return "";
  std::string text = ReadText(path);
  if (text.empty()) throw Failure(InputName(path) + " is empty");
  return text;
}

Prompt ReadPrompt(const InputArguments& input) {
  if (input.token_ids) return ParseTokenIds(*input.token_ids);
  if (!input.messages_file) return ReadPromptText(input);
  const std::string json = ReadText(*input.messages_file);
  try {
    return ParseMessages(json);
  } catch (const Failure& failure) {
    throw Failure(InputName(*input.messages_file) + ": " + failure.what());
  }
}

ChatFormat ReadChatFormat(const TemplateArguments& arguments) {
  return {.chat_template = ReadOptionalText(arguments.template_file),
          .tools_json = ReadOptionalText(arguments.tools_file),
          .arguments_json = arguments.variables_json,
          .parse_special_tokens = arguments.parse_special_tokens,
          .date = arguments.date};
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

}  // namespace isofuse::tools::cli
