#include "engine/api/model_impl.h"
#include "engine/base/errors.h"
#include "engine/tasks/retrieval/embedding.h"
#include "engine/tasks/retrieval/reranking.h"

namespace isofuse {
namespace {

TextReader ReaderFor(Model::Impl& model) {
  return {model.blueprint, *model.scheduler, model.shares_prefixes};
}

}  // namespace

Result<Embeddings> Model::Embed(std::span<const std::string> texts,
                                const EmbedOptions& options) const {
  return Attempt([&] { return EmbedTexts(ReaderFor(*impl_), texts, options); });
}

Result<Embeddings> Model::EmbedTokens(std::span<const std::vector<TokenId>> texts,
                                      const EmbedOptions& options) const {
  return Attempt([&] { return EmbedTokenIds(ReaderFor(*impl_), texts, options); });
}

Result<Relevance> Model::Rerank(std::string_view query, std::span<const std::string> documents,
                                const RerankOptions& options) const {
  return Attempt([&] { return RerankDocuments(ReaderFor(*impl_), query, documents, options); });
}

}  // namespace isofuse
