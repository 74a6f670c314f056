// What a chat template is given.
#pragma once

#include <span>

#include "models/text/chat_template.h"
#include "models/text/jinja/value.h"

namespace isofuse {

// OpenAI's API has several forms of one message, and a template may take only some.
struct MessageForm {
  bool plain_content = false;     // Null content is empty, and text parts are joined.
  bool parsed_arguments = false;  // A call's arguments that are JSON in a string become a dict.
};

struct ChatVariables {
  jinja::Dict variables;
  bool has_parts = false;  // Whether the content of some message is a list of text parts.
};

// `ending` is put after the content of the last message.
absl::StatusOr<ChatVariables> MakeVariables(std::span<const ChatMessage> messages,
                                            const ChatTemplateOptions& options, MessageForm form,
                                            std::string_view ending);

}  // namespace isofuse
