// From the C API's option structs to those of the C++ API.
#pragma once

#include <stop_token>

#include "isofuse/c_api.h"
#include "isofuse/isofuse.h"

struct isofuse_stop {
  std::stop_source source;
};

namespace isofuse::c_api {

// Each takes null for the defaults, and throws Error.
LoadOptions Convert(const isofuse_load_options* given);
ChatOptions Convert(const isofuse_chat_options* given);
SessionOptions Convert(const isofuse_session_options* given);
GenerateOptions Convert(const isofuse_generate_options* given);
EmbedOptions Convert(const isofuse_embed_options* given);
RerankOptions Convert(const isofuse_rerank_options* given);
TranscribeOptions Convert(const isofuse_transcribe_options* given);

Message Convert(const isofuse_message& given);

// Throws Error if an argument is null.
template <typename T>
T* Required(T* pointer, const char* name) {
  if (pointer == nullptr) throw Error(ErrorCode::kInvalidInput, std::string(name) + " is NULL");
  return pointer;
}

// An empty array may be null.
template <typename T>
std::span<T> Array(T* first, size_t count, const char* name) {
  return {count == 0 ? first : Required(first, name), count};
}

}  // namespace isofuse::c_api
