#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/tasks/retrieval/text_reader.h"
#include "graph/status.h"
#include "isofuse/retrieval.h"

namespace isofuse {

absl::StatusOr<Embeddings> EmbedTexts(const TextReader& reader, std::span<const std::string> texts,
                                      const EmbedOptions& options);

absl::StatusOr<Embeddings> EmbedTokenIds(const TextReader& reader,
                                         std::span<const std::vector<TokenId>> texts,
                                         const EmbedOptions& options);

}  // namespace isofuse
