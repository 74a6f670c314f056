// What Model::Embed and Model::Rerank take and give.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

namespace isofuse {

// How texts become vectors. What is not set follows the model's own files.
struct EmbedOptions {
  // Goes before each text, such as "query: ". Empty for none, in place of the model's default.
  std::optional<std::string> prompt = {};
  // In place of that, one of the prompts in the model's files, such as "query".
  std::string prompt_name = {};
  // Whether vectors have a length of 1.
  std::optional<bool> normalize = {};
  // Keeps only so many numbers of each vector, before normalising. 0: as the model has it.
  int dimensions = 0;
  // Whether a text with more tokens than the context loses its end. Otherwise it is an error.
  bool truncate = false;
  // Ends the call, from any thread, with ErrorCode::kCancelled.
  std::stop_token stop_token = {};
  // Called on the calling thread, with the number of texts that are done.
  std::function<void(size_t done)> on_progress = {};
};

// A vector for each text, in their order.
struct Embeddings {
  // The number of vectors.
  size_t size() const { return dimensions > 0 ? values.size() / width() : 0; }

  // One of them.
  std::span<const float> operator[](size_t index) const {
    return std::span(values).subspan(index * width(), width());
  }

  // `dimensions`, as a size.
  size_t width() const { return static_cast<size_t>(dimensions); }

  int dimensions = 0;
  std::vector<float> values;  // Vector after vector.
  int64_t tokens = 0;         // Of all texts, as the model read them.
};

// How documents are scored against a query.
struct RerankOptions {
  // For Qwen3, the instruction; for an encoder, what goes before the query. By default the model's.
  std::optional<std::string> prompt = {};
  // Whether a pair with more tokens than the context is cut to fit. Otherwise it is an error.
  bool truncate = false;
  // As in EmbedOptions.
  std::stop_token stop_token = {};
  std::function<void(size_t done)> on_progress = {};
};

// How well each document answers a query.
struct Relevance {
  std::vector<float> scores;  // Raw logits, in the documents' order. Higher is better.
  int64_t tokens = 0;         // Of all pairs, as the model read them.
};

}  // namespace isofuse
