#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "isofuse/isofuse.h"
#include "tools/cli/arguments.h"

namespace isofuse::tools::cli {

using Prompt = std::variant<std::string, std::vector<TokenId>, std::vector<Message>>;

// The text in the file of an option, or nothing if `path` is empty.
std::string ReadOptionalText(const std::string& path);

Prompt ReadPrompt(const InputArguments& input);
ChatFormat ReadChatFormat(const TemplateArguments& arguments);

// For generation: text becomes the user's message, unless it is `raw` or there is no template.
Prompt AsConversation(Prompt prompt, bool raw, const std::string& system,
                      const Result<TextCodec>& codec, const ChatFormat& format);

// Messages go through the template. Text gets the tokenizer's special tokens if it `starts` a
// sequence. For token ids the text is left empty, and the codec may be missing.
ChatPrompt Encode(const Prompt& prompt, const Result<TextCodec>& codec, const ChatFormat& format,
                  const PromptOptions& options, bool starts = true);

}  // namespace isofuse::tools::cli
