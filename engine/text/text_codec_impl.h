#pragma once

#include <span>
#include <string>

#include "graph/status.h"
#include "isofuse/text_codec.h"
#include "models/model_files.h"
#include "models/text/chat_template.h"
#include "models/text/tokenizer.h"

namespace isofuse {

struct TextCodec::Impl {
  // The template that `format` names, or else the model's own.
  absl::StatusOr<ChatTemplate> TemplateFor(const ChatFormat& format) const;

  absl::StatusOr<ChatPrompt> EncodeChat(std::span<const Message> messages,
                                        const ChatFormat& format) const;

  Tokenizer tokenizer;
  // A template that cannot be used is an error only for those who chat.
  absl::StatusOr<ChatTemplate> own_template;
  bool has_template = false;
};

absl::StatusOr<TextCodec> LoadTextCodec(const ModelFiles& files);

}  // namespace isofuse
