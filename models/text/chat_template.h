#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/status.h"
#include "models/text/byte_range.h"

namespace isofuse {

struct ChatMessage {
  std::string role;
  std::string content;
  // Empty, or a JSON object of further fields such as "tool_calls". Its "content" replaces the one
  // above, which allows a list of parts; a field that is null is left out.
  std::string fields_json;
  // Where in `content`, in order, the model itself wrote an added token. The rest is the caller's.
  std::vector<ByteRange> markers;
};

// What follows the last message.
enum class ChatEnding : uint8_t { kOpenNewTurn, kNothing, kContinueLastMessage };

struct ChatTemplateOptions {
  ChatEnding ending = ChatEnding::kOpenNewTurn;
  // Empty when the tokenizer has no such token.
  std::string bos_token;
  std::string eos_token;
  // Empty, or a JSON array of tool schemas.
  std::string tools_json;
  // Empty, or a JSON object of further variables, such as {"enable_thinking": false}.
  std::string arguments_json;
  // What strftime_now() formats, as a time in UTC.
  std::chrono::system_clock::time_point now;
};

struct RenderedChat {
  std::string text;
  // The bytes of `text` that came from the caller and not the template, sorted and disjoint.
  // A marker spelled there is to stay text.
  std::vector<ByteRange> caller_ranges;
};

// The same message with its text in `content`, and none among its further fields.
absl::StatusOr<ChatMessage> WithPlainContent(const ChatMessage& message);

// A model's Jinja chat template, rendered as transformers' apply_chat_template renders it.
// Immutable, cheap to copy and safe to share between threads.
class ChatTemplate {
 public:
  static absl::StatusOr<ChatTemplate> Parse(std::string_view source);

  const std::string& source() const;
  bool Mentions(std::string_view text) const;

  // Tools that make no difference to the text are an error.
  absl::StatusOr<RenderedChat> Render(std::span<const ChatMessage> messages,
                                      const ChatTemplateOptions& options) const;

 private:
  struct Parsed;

  ChatTemplate() = default;

  std::shared_ptr<const Parsed> parsed_;
};

}  // namespace isofuse
