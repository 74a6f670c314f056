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
  // was read of the answer join the messages. A reply that fails leaves them as they were.
  Reply Send(std::string_view text, const GenerateOptions& options = {});

  // Likewise for a message in any role, such as a tool's result.
  Reply SendMessage(Message message, const GenerateOptions& options = {});

  // The conversation so far. Valid until the next reply ends.
  std::span<const Message> messages() const;

  // The last turn's prompt and answer, as the model saw them.
  std::span<const TokenId> tokens() const;

  // Writes a snapshot for Model::RestoreChat. An earlier file is replaced whole or not at all.
  Result<void> Save(const std::filesystem::path& path) const;

 private:
  friend struct Internals;
  explicit Chat(std::shared_ptr<Impl> impl);

  std::shared_ptr<Impl> impl_;
};

}  // namespace isofuse
