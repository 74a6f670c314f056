#include "engine/tasks/generation/language_model.h"

#include "engine/base/errors.h"
#include "engine/base/internals.h"
#include "engine/text/text_codec_impl.h"

namespace isofuse {

const TextCodec::Impl* LanguageModel::codec() const {
  return blueprint.codec ? Internals::Of(*blueprint.codec).get() : nullptr;
}

absl::Status LanguageModel::CheckGenerates() const {
  if (info().generates) return absl::OkStatus();
  return absl::UnimplementedError(
      info().reranks ? "the model is a reranker, which takes Model::Rerank (run-model rerank)"
                     : "the model is an embedder, which takes Model::Embed (run-model embed)");
}

absl::Status LanguageModel::CheckToken(TokenId token) const {
  if (token >= 0 && token < info().vocabulary_size) return absl::OkStatus();
  return Invalid("token id ", token, " is outside the model's ", info().vocabulary_size, " tokens");
}

const schema::SortedVocabulary& LanguageModel::sorted_vocabulary() {
  std::call_once(sorted_, [&] {
    sorted_vocabulary_.emplace(codec()->tokenizer, info().vocabulary_size, info().end_tokens);
  });
  return *sorted_vocabulary_;
}

}  // namespace isofuse
