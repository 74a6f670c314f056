// What a line of a batch file and a request to the server have in common.
#pragma once

#include "isofuse/generation.h"
#include "tools/common/json.h"
#include "tools/requests/document.h"

namespace isofuse::tools {

inline constexpr int kMaxSamples = 128;

struct Task {
  // Each sample has a seed of its own, one more than the sample before.
  GenerateOptions OptionsOf(int sample, const ChatPrompt& prompt) const;

  GenerateOptions options;
  ChatFormat format;
  bool continues = false;
  int samples = 1;
};

// These return whether they know the field. Its value is not null.
bool ReadSampling(const Field& field, Task& task);
bool ReadChatSetting(const Field& field, Task& task);

// In OpenAI's shape. Calls that are `streamed` have their index too.
Json ToolCallsJson(const std::vector<ToolCall>& calls, bool streamed = false);

// "drafted" and "accepted" and, if anything was guessed, "rounds" and "round_seconds".
void AddSpeculation(const Speculation& speculation, Json::Fields& fields);

}  // namespace isofuse::tools
