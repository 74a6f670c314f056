#pragma once

#include <string_view>
#include <vector>

#include "graph/status.h"
#include "models/text/chat_template.h"
#include "models/text/tokenizer.h"

namespace isofuse {

// A chat template together with what it means for one vocabulary.
struct PromptTemplate {
  static absl::StatusOr<PromptTemplate> Make(std::string_view source, const Tokenizer& tokenizer);

  ChatTemplate jinja;
  // The added tokens that it writes, which a caller's text cannot spell although they may not be
  // flagged as special. Other added tokens, such as runs of spaces or HTML tags, are plain words.
  std::vector<TokenId> markers;
};

}  // namespace isofuse
