// Between tool calls and the text that a model writes for them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/text/replies/reply_format.h"
#include "isofuse/generation.h"

namespace isofuse {

// Takes the whole calls from the start of `text`. Their ids are empty unless the model wrote them.
std::vector<ToolCall> TakeCalls(std::string_view& text, const ReplyFormat& format);

// Gives each call that has no id one that follows from all the `tokens` so far.
void AssignIds(std::vector<ToolCall>& calls, std::span<const TokenId> tokens);

// Adds the reasoning and the calls of `reply` to the further fields of a message, in OpenAI's
// shape.
absl::StatusOr<std::string> WithReplyFields(std::string_view fields_json, const Completion& reply);

// For a template that does not read "tool_calls": appends them to the content as the model would.
absl::Status WriteCallsIntoContent(const CallStyle& style, ChatMessage& message);

}  // namespace isofuse
