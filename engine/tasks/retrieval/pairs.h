// How a query and a document become one sequence.
#pragma once

#include <functional>
#include <string_view>

#include "engine/load/blueprint.h"
#include "engine/tasks/retrieval/text_reader.h"
#include "graph/status.h"
#include "isofuse/retrieval.h"

namespace isofuse {

struct PairMaker {
  std::function<absl::StatusOr<TokenizedText>(std::string_view document)> with;
  size_t safe_bytes = 0;  // A document of at most this size is all but sure to fit.
};

// For an encoder: side by side, in the tokenizer's frame. Truncation cuts the longer of the two.
absl::StatusOr<PairMaker> PairInFrame(const Blueprint& blueprint, std::string_view query,
                                      const RerankOptions& options);

// For a decoder: as a question that it answers with yes or no. Truncation cuts the document.
absl::StatusOr<PairMaker> PairInQuestion(const Blueprint& blueprint, std::string_view query,
                                         const RerankOptions& options);

}  // namespace isofuse
