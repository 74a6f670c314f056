#include "tools/cli/input.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "tools/common/failure.h"
#include "tools/common/text.h"
#include "tools/requests/document.h"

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
    return ToMessages(ParseDocument(json));
  } catch (const Failure& failure) {
    throw Failure(InputName(*input.messages_file) + ": " + failure.what());
  }
}

std::vector<std::string> ReadTexts(const std::string& path) {
  const std::string json = ReadText(path);
  try {
    const Document list = ParseDocument(json);
    if (!list.is_array() || !std::ranges::all_of(list, &Document::is_string))
      throw Failure("expected a JSON array of strings");
    return list.get<std::vector<std::string>>();
  } catch (const Failure& failure) {
    throw Failure(InputName(path) + ": " + failure.what());
  }
}

ChatFormat ReadChatFormat(const TemplateArguments& arguments) {
  return {.chat_template = ReadOptionalText(arguments.template_file),
          .tools_json = ReadOptionalText(arguments.tools_file),
          .arguments_json = arguments.variables_json,
          .parse_special_tokens = arguments.parse_special_tokens,
          .date = arguments.date};
}

}  // namespace isofuse::tools::cli
