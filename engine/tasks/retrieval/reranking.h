#pragma once

#include <span>
#include <string>
#include <string_view>

#include "engine/tasks/retrieval/text_reader.h"
#include "graph/status.h"
#include "isofuse/retrieval.h"

namespace isofuse {

absl::StatusOr<Relevance> RerankDocuments(const TextReader& reader, std::string_view query,
                                          std::span<const std::string> documents,
                                          const RerankOptions& options);

}  // namespace isofuse
