#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <variant>
#include <vector>

#include "isofuse/text_codec.h"

namespace isofuse::tools {

using Prompt = std::variant<std::string, std::vector<TokenId>, std::vector<Message>>;

// Gives at least one message.
std::vector<Message> ToMessages(nlohmann::ordered_json list);

// For generation: text becomes the user's message, unless it is `raw` or there is no template.
Prompt AsConversation(Prompt prompt, bool raw, const std::string& system,
                      const Result<TextCodec>& codec, const ChatFormat& format);

// Messages go through the template. Text gets the tokenizer's special tokens if it `starts` a
// sequence. For token ids the text is left empty, and the codec may be missing.
ChatPrompt Encode(const Prompt& prompt, const Result<TextCodec>& codec, const ChatFormat& format,
                  const PromptOptions& options, bool starts = true);

}  // namespace isofuse::tools
