// The C API, written on the public C++ API alone.
#include "isofuse/c_api.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "engine/c_api/calls.h"
#include "engine/c_api/options.h"
#include "isofuse/isofuse.h"

namespace isofuse::c_api {
namespace {

static_assert(ISOFUSE_SYSTEM == static_cast<int>(ErrorCode::kSystem), "the codes are the same");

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

isofuse_error* isofuse_model_estimate_placement(const char* path,
                                                const isofuse_load_options* options,
                                                size_t* device_bytes, size_t* host_bytes) {
  return Guarded([&] {
    Required(device_bytes, "device_bytes");
    Required(host_bytes, "host_bytes");
    const MemoryEstimate memory = Must(Model::Estimate(Required(path, "path"), Convert(options)));
    *device_bytes = memory.device_bytes;
    *host_bytes = memory.host_bytes;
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

isofuse_error* isofuse_session_start(const isofuse_model* model, isofuse_session** session) {
  return Create(session, [&] { return Required(model, "model")->StartSession(); });
}

isofuse_error* isofuse_session_restore(const isofuse_model* model, const char* path,
                                       isofuse_session** session) {
  return Create(session,
                [&] { return Required(model, "model")->RestoreSession(Required(path, "path")); });
}

isofuse_error* isofuse_session_open(const isofuse_model* model, const char* path,
                                    const isofuse_session_options* options,
                                    isofuse_session** session) {
  return Create(session, [&] {
    Required(model, "model");
    return path != nullptr ? model->RestoreSession(path, Convert(options))
                           : model->StartSession(Convert(options));
  });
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
