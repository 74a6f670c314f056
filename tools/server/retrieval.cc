// /v1/embeddings, as OpenAI has it, and /v1/rerank, as Cohere and Jina do.
#include <algorithm>
#include <numeric>

#include "absl/strings/escaping.h"
#include "tools/requests/document.h"
#include "tools/server/api_error.h"
#include "tools/server/call.h"

namespace isofuse::tools::server {
namespace {

constexpr size_t kMaxTexts = 2048;  // OpenAI's.

// Refuses any field that `read` does not know, unless it cannot change the result.
void ReadRetrievalFields(const Document& body, const auto& read) {
  if (!body.is_object()) throw Failure("the body must be a JSON object");
  for (const auto& [name, value] : body.items()) {
    if (value.is_null() || name == "model" || name == "user" || read(Field{name, value})) continue;
    throw UnknownParameter(name);
  }
}

void RequireFew(size_t count, const std::string& name) {
  Require(count >= 1 && count <= kMaxTexts, name, "from 1 to 2048 texts");
}

struct EmbeddingRequest {
  std::vector<std::string> texts;
  std::vector<std::vector<TokenId>> token_ids;  // In place of those.
  std::string encoding = "float";
  EmbedOptions options;
};

void ReadEmbeddingInput(const Document& input, EmbeddingRequest& request) {
  const bool listed = input.is_array() && !input.empty();
  if (listed && input[0].is_number()) return Read(input, "input", request.token_ids.emplace_back());
  RequireFew(input.size(), "input");
  if (!listed || !input[0].is_array()) return Read(input, "input", request.texts);
  for (const Document& ids : input) {
    Require(ids.is_array(), "input", "all texts or all arrays of token ids");
    Read(ids, "input", request.token_ids.emplace_back());
  }
}

EmbeddingRequest ReadEmbeddingRequest(const Document& body) {
  EmbeddingRequest request;
  EmbedOptions& options = request.options;
  ReadRetrievalFields(body, [&](const Field& field) {
    return field.name == "input" || field.Is("encoding_format", request.encoding) ||
           field.Is("dimensions", options.dimensions) || field.Is("prompt", options.prompt) ||
           field.Is("prompt_name", options.prompt_name) ||
           field.Is("normalize", options.normalize) || field.Is("truncate", options.truncate);
  });
  Require(Member(body, "dimensions") != 0, "dimensions", "at least 1");
  Require(request.encoding == "float" || request.encoding == "base64", "encoding_format",
          R"("float" or "base64")");
  ReadEmbeddingInput(Member(body, "input"), request);
  return request;
}

Json VectorJson(std::span<const float> vector, const std::string& encoding) {
  if (encoding == "float") return Json::Array(vector);
  return absl::Base64Escape({reinterpret_cast<const char*>(vector.data()), vector.size_bytes()});
}

struct RerankRequest {
  std::string query;
  std::vector<std::string> documents;
  std::optional<size_t> top_n;
  bool returns_documents = false;
  RerankOptions options;
};

RerankRequest ReadRerankRequest(const Document& body) {
  RerankRequest request;
  ReadRetrievalFields(body, [&](const Field& field) {
    return field.name == "query" || field.name == "documents" || field.Is("top_n", request.top_n) ||
           field.Is("return_documents", request.returns_documents) ||
           field.Is("instruction", request.options.prompt) ||
           field.Is("truncate", request.options.truncate);
  });
  Require(request.top_n != size_t{0}, "top_n", "at least 1");
  Read(Member(body, "query"), "query", request.query);
  const Document& documents = Member(body, "documents");
  RequireFew(documents.is_array() ? documents.size() : 0, "documents");
  for (const Document& document : documents) {
    const Document& text =
        document.size() == 1 && document.is_object() ? Member(document, "text") : document;
    Require(text.is_string(), "documents", R"(strings, or objects with only a "text")");
    request.documents.push_back(text.get<std::string>());
  }
  return request;
}

void RespondWithList(Call& call, const char* name, const std::vector<Json>& items, int64_t tokens,
                     const Model& model) {
  call.metrics.CountTokens(tokens, 0);
  call.exchange.Respond(Json::Object(
      {{"object", std::string("list")},
       {name, Json::Array(items)},
       {"model", call.model_name},
       {"system_fingerprint", SystemFingerprint(model)},
       {"usage", Json::Object({{"prompt_tokens", tokens}, {"total_tokens", tokens}})}}));
}

}  // namespace

void Embed(Call& call, const Model& model) {
  Exchange& exchange = call.exchange;
  EmbeddingRequest request = ReadEmbeddingRequest(ParseDocument(exchange.ReadBody(kMaxJsonBytes)));
  request.options.stop_token = exchange.gone();
  call.ticket.Await(1, exchange.gone());
  const Embeddings vectors =
      Must(request.texts.empty() ? model.EmbedTokens(request.token_ids, request.options)
                                 : model.Embed(request.texts, request.options));
  std::vector<Json> items;
  items.reserve(vectors.size());
  for (size_t index = 0; index < vectors.size(); ++index) {
    items.push_back(Json::Object({{"object", std::string("embedding")},
                                  {"index", index},
                                  {"embedding", VectorJson(vectors[index], request.encoding)}}));
  }
  RespondWithList(call, "data", items, vectors.tokens, model);
}

void Rerank(Call& call, const Model& model) {
  Exchange& exchange = call.exchange;
  RerankRequest request = ReadRerankRequest(ParseDocument(exchange.ReadBody(kMaxJsonBytes)));
  request.options.stop_token = exchange.gone();
  call.ticket.Await(1, exchange.gone());
  const Relevance relevance = Must(model.Rerank(request.query, request.documents, request.options));
  std::vector<size_t> order(relevance.scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return relevance.scores[i]; });
  order.resize(std::min(order.size(), request.top_n.value_or(order.size())));
  std::vector<Json> items;
  for (const size_t index : order) {
    Json::Fields fields = {{"index", index}, {"relevance_score", relevance.scores[index]}};
    if (request.returns_documents)
      fields.emplace_back("document", Json::Object({{"text", request.documents[index]}}));
    items.push_back(Json::Object(fields));
  }
  RespondWithList(call, "results", items, relevance.tokens, model);
}

}  // namespace isofuse::tools::server
