// The C API's embeddings and reranking.
#include <algorithm>
#include <string>
#include <vector>

#include "engine/c_api/calls.h"
#include "engine/c_api/options.h"
#include "isofuse/c_api.h"

namespace isofuse::c_api {
namespace {

std::vector<std::string> TextsOf(std::span<const char* const> texts, const size_t* lengths) {
  std::vector<std::string> copies;
  copies.reserve(texts.size());
  for (const char* text : texts) {
    Required(text, "a text");
    copies.push_back(lengths != nullptr ? std::string(text, lengths[copies.size()]) : text);
  }
  return copies;
}

}  // namespace
}  // namespace isofuse::c_api

namespace c_api = isofuse::c_api;

int32_t isofuse_model_embedding_size(const isofuse_model* model) {
  return model->info().embedding_size;
}

isofuse_error* isofuse_embed(const isofuse_model* model, const char* const* texts,
                             const size_t* lengths, size_t count,
                             const isofuse_embed_options* options, float** vectors,
                             size_t* dimensions) {
  return c_api::Guarded([&] {
    c_api::Required(vectors, "the place for the result");
    const auto copies = c_api::TextsOf(c_api::Array(texts, count, "texts"), lengths);
    const isofuse::Embeddings result =
        c_api::Must(c_api::Required(model, "model")->Embed(copies, c_api::Convert(options)));
    *vectors = c_api::CopyOut<float>(result.values);
    c_api::SetIfWanted(dimensions, result.width());
  });
}

isofuse_error* isofuse_rerank(const isofuse_model* model, const char* query,
                              const char* const* documents, const size_t* lengths, size_t count,
                              const isofuse_rerank_options* options, float* scores) {
  return c_api::Guarded([&] {
    const std::span<float> places = c_api::Array(scores, count, "scores");
    const auto copies = c_api::TextsOf(c_api::Array(documents, count, "documents"), lengths);
    const isofuse::Relevance result =
        c_api::Must(c_api::Required(model, "model")
                        ->Rerank(c_api::Required(query, "query"), copies, c_api::Convert(options)));
    std::ranges::copy(result.scores, places.begin());
  });
}
