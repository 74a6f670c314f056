#include "tools/cli/prompt.h"

#include <utf8proc.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "tools/cli/failure.h"
#include "tools/cli/requests.h"

namespace isofuse::cli {
namespace {

constexpr size_t kMaxFileBytes = size_t{64} << 20;

std::string Name(const std::string& path) { return path == "-" ? "standard input" : path; }

std::string ReadText(const std::string& path) {
  return std::string(CheckText(ReadFile(path), Name(path)));
}

std::vector<TokenId> ParseTokenIds(const std::string& list) {
  std::vector<TokenId> tokens;
  for (const absl::string_view id : absl::StrSplit(list, ',')) {
    if (!absl::SimpleAtoi(id, &tokens.emplace_back()) || tokens.back() < 0) {
      throw UsageError(absl::StrFormat("--token-ids: '%s' is not a token id", id));
    }
  }
  return tokens;
}

}  // namespace

std::string ReadFile(const std::string& path) {
  const auto failure = [&] {
    return Failure(absl::StrFormat("cannot read %s: %s", Name(path), std::strerror(errno)));
  };
  std::FILE* file = path == "-" ? stdin : std::fopen(path.c_str(), "rb");
  if (file == nullptr) throw failure();
  const absl::Cleanup close = [file] {
    if (file != stdin) std::fclose(file);
  };
  std::string bytes;
  std::array<char, 1 << 16> chunk{};
  while (std::feof(file) == 0) {
    bytes.append(chunk.data(), std::fread(chunk.data(), 1, chunk.size(), file));
    if (std::ferror(file) != 0) throw failure();
    if (bytes.size() > kMaxFileBytes) {
      throw Failure(absl::StrFormat("%s is larger than %d MiB", Name(path), kMaxFileBytes >> 20));
    }
  }
  return bytes;
}

std::string_view CheckText(std::string_view bytes, const std::string& source) {
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  for (utf8proc_ssize_t offset = 0; offset < std::ssize(bytes);) {
    int32_t code = 0;
    const auto size = utf8proc_iterate(data + offset, std::ssize(bytes) - offset, &code);
    if (size <= 0) {
      throw Failure(absl::StrFormat("%s is not valid UTF-8: byte 0x%02X at offset %d", source,
                                    data[offset], offset));
    }
    offset += size;
  }
  return bytes.substr(bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

// An empty file would pass for no file.
std::string ReadOptionalText(const std::string& path) {
  if (path.empty()) return "";
  std::string text = ReadText(path);
  if (text.empty()) throw Failure(Name(path) + " is empty");
  return text;
}

Prompt ReadPrompt(const InputArguments& input) {
  if (input.token_ids) return ParseTokenIds(*input.token_ids);
  if (input.text) return std::string(CheckText(*input.text, "the prompt"));
  if (!input.messages_file) return ReadText(input.file.value_or("-"));
  const std::string json = ReadText(*input.messages_file);
  try {
    return ParseMessages(json);
  } catch (const Failure& failure) {
    throw Failure(Name(*input.messages_file) + ": " + failure.what());
  }
}

ChatFormat ReadChatFormat(const TemplateArguments& arguments) {
  return {.chat_template = ReadOptionalText(arguments.template_file),
          .tools_json = ReadOptionalText(arguments.tools_file),
          .arguments_json = arguments.variables_json,
          .parse_special_tokens = arguments.parse_special_tokens};
}

Prompt AsConversation(Prompt prompt, bool raw, const std::string& system,
                      const Result<TextCodec>& codec, const ChatFormat& format) {
  // Asking for any of these of a model without a template is an error, which Encode reports.
  const bool wants_template = !system.empty() || !format.chat_template.empty() ||
                              !format.tools_json.empty() || !format.arguments_json.empty();
  auto* text = std::get_if<std::string>(&prompt);
  if (text != nullptr && !raw && (wants_template || (codec && codec->has_chat_template()))) {
    prompt = std::vector<Message>{{"user", std::move(*text)}};
  }
  if (system.empty()) return prompt;
  auto* messages = std::get_if<std::vector<Message>>(&prompt);
  if (messages == nullptr) throw Failure("a system message cannot go with raw text or token ids");
  if (messages->front().role == "system") throw Failure("there is a system message already");
  messages->insert(messages->begin(), {"system", system});
  return prompt;
}

ChatPrompt Encode(const Prompt& prompt, const Result<TextCodec>& codec, const ChatFormat& format,
                  bool starts) {
  if (const auto* tokens = std::get_if<std::vector<TokenId>>(&prompt)) return {.tokens = *tokens};
  if (const auto* text = std::get_if<std::string>(&prompt)) {
    return {*text, Must(Must(codec).Encode(*text, /*add_special_tokens=*/starts))};
  }
  return Must(Must(codec).EncodeChat(std::get<std::vector<Message>>(prompt), format));
}

}  // namespace isofuse::cli
