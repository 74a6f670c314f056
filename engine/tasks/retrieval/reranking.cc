#include "engine/tasks/retrieval/reranking.h"

#include <vector>

#include "engine/tasks/retrieval/pairs.h"
#include "engine/tasks/retrieval/plain_text.h"

namespace isofuse {
namespace {

absl::StatusOr<TokenId> TokenSpelled(const char* word, const Blueprint& blueprint) {
  ASSIGN_OR_RETURN(const TextCodec::Impl* const codec, CodecOf(blueprint));
  ASSIGN_OR_RETURN(const std::vector<TokenId> tokens,
                   codec->tokenizer.Encode(word, {.add_special_tokens = false}));
  if (tokens.size() == 1 && tokens[0] < blueprint.info.vocabulary_size) return tokens[0];
  return absl::UnimplementedError(
      absl::StrCat("the model is not a reranker: it has no token for \"", word, "\""));
}

// Qwen3-Reranker's first files are those of any Qwen3, and do not name its two tokens.
absl::StatusOr<Verdict> VerdictOf(const Blueprint& blueprint) {
  if (blueprint.retrieval->verdict) return *blueprint.retrieval->verdict;
  ASSIGN_OR_RETURN(const TokenId yes, TokenSpelled("yes", blueprint));
  ASSIGN_OR_RETURN(const TokenId no, TokenSpelled("no", blueprint));
  return Verdict{yes, no};
}

}  // namespace

absl::StatusOr<Relevance> RerankDocuments(const TextReader& reader, std::string_view query,
                                          std::span<const std::string> documents,
                                          const RerankOptions& options) {
  const Blueprint& blueprint = reader.blueprint;
  if (!blueprint.info.reranks) {
    return absl::UnimplementedError(
        absl::StrCat("the model is ", blueprint.info.generates ? "a language model" : "an embedder",
                     ", not a reranker"));
  }
  ASSIGN_OR_RETURN(const Verdict verdict, VerdictOf(blueprint));
  const auto make_pairs = blueprint.plan.graph.bidirectional ? PairInFrame : PairInQuestion;
  ASSIGN_OR_RETURN(const PairMaker pair, make_pairs(blueprint, query, options));

  const auto tokenize = [&](size_t index) { return pair.with(documents[index]); };
  const auto may_be_too_long = [&](size_t index) {
    return !options.truncate && documents[index].size() > pair.safe_bytes;
  };
  Relevance result;
  result.scores.resize(documents.size());
  // The row that counts comes first: an encoder's first token, or a decoder's last.
  const auto take = [&](size_t index, std::span<const float> rows) {
    result.scores[index] = rows[verdict.yes] - (verdict.no ? rows[*verdict.no] : 0);
  };
  ASSIGN_OR_RETURN(result.tokens,
                   reader.Read({"document", documents.size(), tokenize, may_be_too_long,
                                options.stop_token, options.on_progress},
                               take));
  return result;
}

}  // namespace isofuse
