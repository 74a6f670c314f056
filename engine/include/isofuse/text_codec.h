// Between text and tokens.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "isofuse/result.h"

namespace isofuse {

// A row of the model's embedding table.
using TokenId = int32_t;

// One turn of a conversation.
struct Message {
  bool operator==(const Message&) const = default;

  std::string role = {};     // "system", "user", "assistant", or another that the template knows.
  std::string content = {};  // UTF-8.
  // Empty, or a JSON object of further fields for the template, such as "tool_calls". Its
  // "content", which may be null or a list of parts, replaces the one above.
  std::string fields_json = {};
};

// How messages become a prompt.
struct ChatFormat {
  // A Jinja template to use in place of the model's own.
  std::string chat_template = {};
  // Empty, or a JSON array of tool schemas.
  std::string tools_json = {};
  // Empty, or a JSON object of template variables, such as {"enable_thinking": false}.
  std::string arguments_json = {};
  // Whether text that spells a special token, or one with which the template marks turns, gets that
  // token. Leave it off for users' text.
  bool parse_special_tokens = false;
  // For templates that write the date: "2025-03-07" or "2025-03-07T12:00:00". Empty is the local
  // time at which the chat starts.
  std::string date = {};
};

// What one prompt is for.
struct PromptOptions {
  // A longer prompt is refused, at a cost that follows this and not its own length.
  std::optional<int> max_tokens = {};
  // Leaves the final message, which is the assistant's, open in place of starting a new one.
  bool continue_final_message = false;
};

// How the reply to a prompt marks its reasoning and its tool calls, and which tools there are.
struct ReplyFormat;

// A conversation as the model sees it.
struct ChatPrompt {
  std::string text;             // What the template rendered.
  std::vector<TokenId> tokens;  // Its tokens; nothing is added to what the template wrote.
  // For GenerateOptions, when generating after these tokens.
  std::shared_ptr<const ReplyFormat> reply_format = {};
};

// A model's tokenizer and chat template. Copies are cheap, and threads may share one.
class ISOFUSE_API TextCodec {
 public:
  struct ISOFUSE_PRIVATE Impl;

  // Reads a GGUF file or a Hugging Face folder, which need not hold any weights.
  static Result<TextCodec> Load(const std::filesystem::path& path);

  // The tokens of UTF-8 `text`, in which spelled special tokens are recognised.
  // `add_special_tokens` adds what the tokenizer puts around a whole text, such as BOS. More than
  // `max_tokens` are refused, at a cost that follows that and not the length of the text.
  Result<std::vector<TokenId>> Encode(std::string_view text, bool add_special_tokens = true,
                                      std::optional<int> max_tokens = {}) const;

  // Applies the chat template to `messages` and opens the assistant's turn.
  Result<ChatPrompt> EncodeChat(std::span<const Message> messages, const ChatFormat& format = {},
                                const PromptOptions& options = {}) const;

  // The text of `tokens`, special ones spelled out. Bytes that are not UTF-8 become U+FFFD, and an
  // id outside the vocabulary becomes nothing.
  std::string Decode(std::span<const TokenId> tokens) const;

  // The bytes of one token, which may be part of a character.
  std::string_view TokenBytes(TokenId token) const;

  // Whether the model comes with a chat template.
  bool has_chat_template() const;

 private:
  friend struct Internals;
  explicit TextCodec(std::shared_ptr<const Impl> impl);

  std::shared_ptr<const Impl> impl_;
};

}  // namespace isofuse
