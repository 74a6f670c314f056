// The C API, written on the public C++ API alone.
#include "isofuse/c_api.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <new>

#include "engine/c_api/calls.h"
#include "engine/c_api/options.h"
#include "isofuse/isofuse.h"

struct isofuse_model : isofuse::Model {};
struct isofuse_chat : isofuse::Chat {};
struct isofuse_session : isofuse::Session {};
struct isofuse_reply : isofuse::Reply {};

namespace isofuse::c_api {
namespace {

static_assert(ISOFUSE_SYSTEM == static_cast<int>(ErrorCode::kSystem), "the codes are the same");

// For isofuse_free, with a zero after the last item.
template <typename T>
T* CopyOut(std::span<const T> items) {
  T* copy = static_cast<T*>(std::calloc(items.size() + 1, sizeof(T)));
  if (copy == nullptr) throw std::bad_alloc();
  std::ranges::copy(items, copy);
  return copy;
}

}  // namespace
}  // namespace isofuse::c_api

// NOLINTBEGIN(google-build-using-namespace): C has only the global one to define these in.
using namespace isofuse;
using namespace isofuse::c_api;
// NOLINTEND(google-build-using-namespace)

const char* isofuse_version() { return Version(); }
void isofuse_free(void* memory) { std::free(memory); }

isofuse_code isofuse_error_code(const isofuse_error* error) {
  return static_cast<isofuse_code>(error->code());
}

const char* isofuse_error_message(const isofuse_error* error) { return error->message().c_str(); }

void isofuse_error_free(isofuse_error* error) {
  if (error != OutOfMemory()) delete error;
}

isofuse_error* isofuse_stop_create(isofuse_stop** stop) {
  return Create(stop, [] { return Result(std::stop_source()); });
}

void isofuse_stop_request(isofuse_stop* stop) { stop->source.request_stop(); }
void isofuse_stop_free(isofuse_stop* stop) { delete stop; }

isofuse_error* isofuse_model_load(const char* path, const isofuse_load_options* options,
                                  isofuse_model** model) {
  return Create(model, [&] { return Model::Load(Required(path, "path"), Convert(options)); });
}

isofuse_error* isofuse_model_load_from_memory(const void* gguf, size_t size,
                                              const isofuse_load_options* options,
                                              isofuse_model** model) {
  return Create(model, [&] {
    return Model::LoadFromMemory(Array(static_cast<const std::byte*>(gguf), size, "gguf"),
                                 Convert(options));
  });
}

isofuse_error* isofuse_model_estimate(const char* path, const isofuse_load_options* options,
                                      size_t* bytes) {
  return Guarded([&] {
    *Required(bytes, "bytes") =
        Must(Model::Estimate(Required(path, "path"), Convert(options))).total_bytes();
  });
}

void isofuse_model_free(isofuse_model* model) { delete model; }

const char* isofuse_model_backend(const isofuse_model* model) {
  return model->info().device.backend.c_str();
}

const char* isofuse_model_device_name(const isofuse_model* model) {
  return model->info().device.name.c_str();
}

int32_t isofuse_model_vocabulary_size(const isofuse_model* model) {
  return model->info().vocabulary_size;
}

int32_t isofuse_model_context(const isofuse_model* model) { return model->info().context; }

isofuse_error* isofuse_encode(const isofuse_model* model, const char* text, size_t length,
                              bool add_special_tokens, int32_t** tokens, size_t* count) {
  return Guarded([&] {
    const TextCodec codec = Must(Required(model, "model")->codec());
    const std::vector<TokenId> encoded =
        Must(codec.Encode({Array(text, length, "text").data(), length}, add_special_tokens));
    Required(tokens, "tokens");
    *Required(count, "count") = encoded.size();
    *tokens = CopyOut<TokenId>(encoded);
  });
}

isofuse_error* isofuse_decode(const isofuse_model* model, const int32_t* tokens, size_t count,
                              char** text, size_t* length) {
  return Guarded([&] {
    const std::string decoded =
        Must(Required(model, "model")->codec()).Decode(Array(tokens, count, "tokens"));
    Required(text, "text");
    *text = CopyOut<char>(decoded);
    SetIfWanted(length, decoded.size());
  });
}

isofuse_error* isofuse_chat_start(const isofuse_model* model, const isofuse_chat_options* options,
                                  isofuse_chat** chat) {
  return Create(chat, [&] { return Required(model, "model")->StartChat(Convert(options)); });
}

isofuse_error* isofuse_chat_restore(const isofuse_model* model, const char* path,
                                    const isofuse_chat_options* options, isofuse_chat** chat) {
  return Create(chat, [&] {
    return Required(model, "model")->RestoreChat(Required(path, "path"), Convert(options).format);
  });
}

void isofuse_chat_free(isofuse_chat* chat) { delete chat; }

isofuse_error* isofuse_chat_send(isofuse_chat* chat, const char* role, const char* text,
                                 const isofuse_generate_options* options, isofuse_reply** reply) {
  return Create(reply, [&] {
    const Message message = {Required(role, "role"), Required(text, "text")};
    return Required(chat, "chat")->SendMessage(message, Convert(options));
  });
}

isofuse_error* isofuse_chat_save(const isofuse_chat* chat, const char* path) {
  return Guarded([&] { Must(Required(chat, "chat")->Save(Required(path, "path"))); });
}

isofuse_error* isofuse_session_start(const isofuse_model* model, isofuse_session** session) {
  return Create(session, [&] { return Required(model, "model")->StartSession(); });
}

isofuse_error* isofuse_session_restore(const isofuse_model* model, const char* path,
                                       isofuse_session** session) {
  return Create(session,
                [&] { return Required(model, "model")->RestoreSession(Required(path, "path")); });
}

isofuse_error* isofuse_session_fork(const isofuse_session* session, isofuse_session** fork) {
  return Create(fork, [&] { return Required(session, "session")->Fork(); });
}

void isofuse_session_free(isofuse_session* session) { delete session; }

const int32_t* isofuse_session_tokens(const isofuse_session* session, size_t* count) {
  *count = session->tokens().size();
  return session->tokens().data();
}

isofuse_error* isofuse_session_append(isofuse_session* session, const int32_t* tokens,
                                      size_t count) {
  return Guarded(
      [&] { Must(Required(session, "session")->Append(Array(tokens, count, "tokens"))); });
}

isofuse_error* isofuse_session_rewind(isofuse_session* session, int32_t length) {
  return Guarded([&] { Must(Required(session, "session")->Rewind(length)); });
}

isofuse_error* isofuse_session_logits(isofuse_session* session, float* logits, size_t count) {
  return Guarded([&] {
    const std::vector<float> row = Must(Required(session, "session")->Logits());
    if (count != row.size()) {
      throw Error(ErrorCode::kInvalidInput, "there are " + std::to_string(row.size()) +
                                                " logits, not " + std::to_string(count));
    }
    std::ranges::copy(row, Required(logits, "logits"));
  });
}

isofuse_error* isofuse_session_score(isofuse_session* session, const int32_t* tokens, size_t count,
                                     float* logprobs) {
  return Guarded([&] {
    const std::span<float> out = Array(logprobs, count, "logprobs");
    const std::vector<ScoredToken> scores =
        Must(Required(session, "session")->Score(Array(tokens, count, "tokens")));
    std::ranges::fill(out, NAN);
    std::ranges::transform(scores, out.last(scores.size()).begin(), &ScoredToken::logprob);
  });
}

isofuse_error* isofuse_session_generate(isofuse_session* session,
                                        const isofuse_generate_options* options,
                                        isofuse_reply** reply) {
  return Create(reply, [&] { return Required(session, "session")->Generate(Convert(options)); });
}

isofuse_error* isofuse_session_save(const isofuse_session* session, const char* path) {
  return Guarded([&] { Must(Required(session, "session")->Save(Required(path, "path"))); });
}

bool isofuse_reply_next(isofuse_reply* reply) { return reply->Next(); }

// A piece is the end of a std::string, so a NUL follows it.
const char* isofuse_reply_piece(const isofuse_reply* reply, size_t* length) {
  SetIfWanted(length, reply->piece().size());
  return reply->piece().data();
}

int32_t isofuse_reply_token(const isofuse_reply* reply, size_t rank, float* logprob) {
  const std::vector<ScoredToken>& tokens = reply->completion().tokens;
  if (tokens.empty() || rank > tokens.back().top.size()) return -1;
  const ScoredToken& last = tokens.back();
  const Alternative token = rank == 0 ? Alternative{last.id, last.logprob} : last.top[rank - 1];
  SetIfWanted(logprob, token.logprob);
  return token.id;
}

const char* isofuse_reply_finish_reason(const isofuse_reply* reply) {
  return ToString(reply->completion().finish_reason).data();
}

isofuse_error* isofuse_reply_error(const isofuse_reply* reply) {
  return Guarded([&] {
    if (!Required(reply, "reply")->ok()) throw reply->error();
  });
}

void isofuse_reply_free(isofuse_reply* reply) { delete reply; }
