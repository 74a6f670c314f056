// What a model's files say about turning texts into vectors or scores.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "graph/status.h"

namespace isofuse {

class Gguf;

// What a model's graph ends in.
enum class Ending : uint8_t {
  kLogits,  // Of the next token.
  kStates,  // Those of the last layer, to be pooled.
  kScores,  // From a reranker's own head.
};

// How the rows of a text's tokens become one.
enum class Pooling : uint8_t { kFirst, kLast, kMax, kMean, kMeanByRoot, kMeanByPosition };

// A score is one column of a model's output, less another if that is given.
struct Verdict {
  int yes = 0;
  std::optional<int> no;
};

struct RetrievalSettings {
  Ending ending = Ending::kLogits;
  Pooling pooling = Pooling::kLast;
  bool pools_prompt = true;
  bool normalizes = false;
  bool lowers = false;  // Whether text is put in lower case before it is tokenised.
  int max_tokens = 0;   // 0 if the files do not say, as for the next.
  int dimensions = 0;
  std::map<std::string, std::string> prompts;  // By name.
  std::optional<std::string> default_prompt;
  std::optional<Verdict> verdict;
  bool has_pair_template = false;  // Whether its chat template takes a query and a document.
  bool opens_turn = false;         // That template's add_generation_prompt.
};

// From sentence-transformers' files. Without them, an `encoder` is what that library makes of it.
absl::StatusOr<RetrievalSettings> ReadRetrievalSettings(const std::filesystem::path& folder,
                                                        bool encoder);
absl::StatusOr<RetrievalSettings> ReadRetrievalSettings(const Gguf& file, bool encoder);

}  // namespace isofuse
