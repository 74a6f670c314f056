#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "models/retrieval_settings.h"

namespace isofuse {

// The sizes are those of the first layer with attention; for a speech model, of its decoder.
struct ModelDescription {
  std::string family;  // Such as "llama".
  int layers = 0;
  int width = 0;
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  int vocabulary = 0;  // Rows of the embedding, which may be more than the tokenizer has tokens.
  int trained_context = 0;
  // The most that BuildGraph accepts. Only learnt positions and LongRoPE limit it.
  int max_context = 0;
  int64_t parameters = 0;
  size_t weight_bytes = 0;
  std::optional<RetrievalSettings> retrieval;  // If its family can embed or rerank.
  std::vector<int> windows = {};               // Of a decoder's layers; 0 for none.
  std::string gguf_architecture = {};          // Of a language model.
};

}  // namespace isofuse
