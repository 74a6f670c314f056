// Between text and tokens.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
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
  // Empty, or a JSON object of further fields for the template, such as "tool_calls".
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
  // Whether a message that spells a special token gets that token. Leave it off for users' text.
  bool parse_special_tokens = false;
};

// A conversation as the model sees it.
struct ChatPrompt {
  std::string text;             // What the template rendered.
  std::vector<TokenId> tokens;  // Its tokens; nothing is added to what the template wrote.
};

// A model's tokenizer and chat template. Copies are cheap, and threads may share one.
class ISOFUSE_API TextCodec {
 public:
  struct ISOFUSE_PRIVATE Impl;

  // Reads a GGUF file or a Hugging Face folder, which need not hold any weights.
  static Result<TextCodec> Load(const std::filesystem::path& path);

  // The tokens of UTF-8 `text`, in which spelled special tokens are recognised.
  // `add_special_tokens` adds what the tokenizer puts around a whole text, such as BOS.
  Result<std::vector<TokenId>> Encode(std::string_view text, bool add_special_tokens = true) const;

  // Applies the chat template to `messages` and opens the assistant's turn.
  Result<ChatPrompt> EncodeChat(std::span<const Message> messages,
                                const ChatFormat& format = {}) const;

  // The text of `tokens`, special ones spelled out. Bytes that are not UTF-8 become U+FFFD, and an
  // id outside the vocabulary becomes nothing.
  std::string Decode(std::span<const TokenId> tokens) const;

  // Whether the model comes with a chat template.
  bool has_chat_template() const;

 private:
  friend struct Internals;
  explicit TextCodec(std::shared_ptr<const Impl> impl);

  std::shared_ptr<const Impl> impl_;
};

}  // namespace isofuse
