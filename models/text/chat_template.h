#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/status.h"
#include "models/text/byte_range.h"

namespace isofuse {

namespace jinja {
struct Statement;
}  // namespace jinja

struct ChatMessage {
  std::string role;
  std::string content;
  // Empty, or a JSON object of further fields such as "tool_calls". Its "content" replaces the one
  // above, which allows a list of parts; a field that is null is left out.
  std::string fields_json;
};

struct ChatTemplateOptions {
  bool add_generation_prompt = true;
  // Empty when the tokenizer has no such token.
  std::string bos_token;
  std::string eos_token;
  // Empty, or a JSON array of tool schemas.
  std::string tools_json;
  // Empty, or a JSON object of further variables, such as {"enable_thinking": false}.
  std::string arguments_json;
  // What strftime_now() formats; the present if not set.
  std::optional<std::chrono::system_clock::time_point> now;
};

struct RenderedChat {
  std::string text;
  // The bytes of `text` that came from messages rather than from the template, sorted and disjoint.
  // A special token spelled there is to stay text.
  std::vector<ByteRange> message_ranges;
};

// A model's Jinja chat template, rendered as transformers' apply_chat_template renders it.
// Immutable, cheap to copy and safe to share between threads.
class ChatTemplate {
 public:
  static absl::StatusOr<ChatTemplate> Parse(std::string_view source);

  absl::StatusOr<RenderedChat> Render(std::span<const ChatMessage> messages,
                                      const ChatTemplateOptions& options) const;

 private:
  ChatTemplate() = default;

  std::shared_ptr<const std::vector<jinja::Statement>> program_;
};

}  // namespace isofuse
