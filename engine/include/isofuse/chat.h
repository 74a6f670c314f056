#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "isofuse/generation.h"
#include "isofuse/reply.h"
#include "isofuse/result.h"
#include "isofuse/text_codec.h"

namespace isofuse {

// How a conversation starts.
struct ChatOptions {
  // The system message. Empty leaves it to the template.
  std::string system = {};
  // Earlier turns, which follow the system message.
  std::vector<Message> history = {};
  // How the messages become a prompt.
  ChatFormat format = {};
  // As in SessionOptions.
  std::string cache_scope = {};
};

// A conversation. Each turn is rendered afresh by the chat template, and only what differs from the
// turn before is computed. One thread at a time may use a chat.
class ISOFUSE_API Chat {
 public:
  struct ISOFUSE_PRIVATE Impl;

  Chat(Chat&&) noexcept = default;
  Chat& operator=(Chat&&) noexcept = default;
  ~Chat() = default;

  // Starts the answer to the user's `text`. When the reply ends or is cancelled, `text` and what
  // was read of the answer join the messages. A reply that fails changes nothing.
  Reply Send(std::string_view text, const GenerateOptions& options = {});

  // Likewise for a message in any role, such as a tool's result.
  Reply SendMessage(Message message, const GenerateOptions& options = {});

  // Likewise, but answers the messages as they stand.
  Reply Answer(const GenerateOptions& options = {});

  // Adds a message and leaves it unanswered, such as any but the last of several tools' results.
  Result<void> Add(Message message);

  // Goes on with the final message, which is the assistant's. The reply holds what is added to it.
  Reply Continue(const GenerateOptions& options = {});

  // How the messages become a prompt, with the date filled in.
  const ChatFormat& format() const;

  // The conversation so far. Valid until it next changes. An answer is there as its text or, where
  // the template needs that, as its content with the fields "reasoning_content" and "tool_calls".
  std::span<const Message> messages() const;

  // The last turn's prompt and answer, as the model saw them.
  std::span<const TokenId> tokens() const;

  // Writes a snapshot for Model::RestoreChat. An earlier one is replaced whole or not at all, and a
  // file of another kind never, unless it is empty.
  Result<void> Save(const std::filesystem::path& path) const;

 private:
  friend struct Internals;
  explicit Chat(std::shared_ptr<Impl> impl);

  std::shared_ptr<Impl> impl_;
};

}  // namespace isofuse
