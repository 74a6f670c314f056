#pragma once

#include <optional>
#include <span>

#include "engine/text/conversation.h"
#include "engine/text/prompt_template.h"
#include "graph/status.h"
#include "isofuse/text_codec.h"
#include "models/model_files.h"
#include "models/text/tokenizer.h"

namespace isofuse {

struct TextCodec::Impl {
  // The template that `format` names, or else the one of the model's own that suits it.
  absl::StatusOr<PromptTemplate> TemplateFor(const ChatFormat& format) const;

  // A prompt that is too long is kOutOfRange.
  absl::StatusOr<ChatPrompt> EncodeChat(std::span<const Message> messages, const ChatFormat& format,
                                        const PromptOptions& options,
                                        const WrittenMarkers& markers = {}) const;

  Tokenizer tokenizer;
  // A template that cannot be used is an error only for those who chat.
  absl::StatusOr<PromptTemplate> own_template;
  std::optional<absl::StatusOr<PromptTemplate>> tool_template;
  bool has_template = false;
};

absl::StatusOr<TextCodec> LoadTextCodec(const ModelFiles& files);

}  // namespace isofuse
