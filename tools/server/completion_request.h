#pragma once

#include <string_view>
#include <vector>

#include "isofuse/model.h"
#include "tools/requests/task.h"

namespace isofuse::tools::server {

// The body of a request for a chat's or a text's completion.
struct CompletionRequest : Task {
  size_t choices() const { return prompts.size() * samples; }
  const ChatPrompt& PromptOf(size_t choice) const { return prompts[choice / samples]; }

  std::vector<ChatPrompt> prompts;
  bool stream = false;
  bool stream_usage = false;
  bool logprobs = false;
  bool echo = false;
};

// These throw Failure, also at a field that they do not know. Without a seed, one is drawn.
CompletionRequest ReadChatRequest(std::string_view body, const Model& model,
                                  const std::string& chat_template);
CompletionRequest ReadTextRequest(std::string_view body, const Model& model);

}  // namespace isofuse::tools::server
