#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "engine/text/replies/conventions.h"
#include "graph/status.h"
#include "isofuse/text_codec.h"
#include "models/text/jinja/value.h"

namespace isofuse {

struct Tool {
  std::string name;
  jinja::Value parameters;  // The JSON Schema of an object.
};

// Where in a reply its writer is.
enum class Section : uint8_t {
  kStart,     // Anything may come,
  kReasoned,  // or anything but reasoning.
  kReasoning,
  kContent,
  kCalls,
};

// How the reply to one prompt is written.
struct ReplyFormat {
  const ReasoningStyle* reasoning = nullptr;
  const CallStyle* calls = nullptr;
  std::vector<Tool> tools;  // Those of the prompt that have a name.
  std::string tools_json;
  Section start = Section::kStart;
  bool template_takes_calls = false;  // Whether it reads the field "tool_calls".
  bool continues_text = false;        // Whether it goes on with a message that the caller began.
  std::vector<TokenId> begun;         // What the model wrote of it before, from `start` on.
};

absl::StatusOr<ReplyFormat> MakeReplyFormat(const ChatTemplate& chat_template,
                                            const RenderedChat& prompt, bool continues,
                                            std::string_view tools_json);

}  // namespace isofuse
