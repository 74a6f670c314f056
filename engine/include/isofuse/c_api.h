/* The C API, for C99 and for bindings. It mirrors the C++ API, whose headers say more.
 *
 * A call that can fail returns NULL, or else an error for the caller to free, and then leaves its
 * results unset. Text is UTF-8. Options may be NULL for the defaults. Handles may be freed in any
 * order, and freeing NULL does nothing. Any number of threads may share a model or a stop source;
 * one thread at a time may use a chat or a session and its reply. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "isofuse/export.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct isofuse_error isofuse_error;     /* Why a call failed. */
typedef struct isofuse_stop isofuse_stop;       /* Cancels calls from another thread. */
typedef struct isofuse_model isofuse_model;     /* Weights and a KV cache on a device. */
typedef struct isofuse_chat isofuse_chat;       /* A conversation. */
typedef struct isofuse_session isofuse_session; /* A sequence of tokens. */
typedef struct isofuse_reply isofuse_reply;     /* Generation in progress. */

/* The library's version, such as "0.1.0". */
ISOFUSE_API const char* isofuse_version(void);

/* Frees the tokens, the text or the vectors that a call has given. */
ISOFUSE_API void isofuse_free(void* memory);

/* ---- Errors and cancellation ---- */

/* As isofuse::ErrorCode. */
typedef enum isofuse_code {
  ISOFUSE_INVALID_INPUT,
  ISOFUSE_NOT_FOUND,
  ISOFUSE_UNSUPPORTED,
  ISOFUSE_OUT_OF_MEMORY,
  ISOFUSE_CANCELLED,
  ISOFUSE_SYSTEM
} isofuse_code;

/* The kind of failure, and one line that names its cause. */
ISOFUSE_API isofuse_code isofuse_error_code(const isofuse_error* error);
ISOFUSE_API const char* isofuse_error_message(const isofuse_error* error);
ISOFUSE_API void isofuse_error_free(isofuse_error* error);

/* A request cancels every call and reply whose options name this source, now or later. */
ISOFUSE_API isofuse_error* isofuse_stop_create(isofuse_stop** stop);
ISOFUSE_API void isofuse_stop_request(isofuse_stop* stop);
ISOFUSE_API void isofuse_stop_free(isofuse_stop* stop);

/* ---- Options ----
 *
 * Each struct starts with its own size, so that fields can be added. Set that, zero the rest, and
 * fill in what you need: zero always stands for the default. */

/* As isofuse::LoadOptions. */
typedef struct isofuse_load_options {
  size_t size;
  const char* backend; /* "cuda", "vulkan" or "cpu". */
  int32_t device;
  int32_t threads;
  int32_t context;
  int32_t cache_tokens;
  int32_t prefill_chunk;
  bool no_prefix_sharing;
  bool no_fusion;
  bool long_rope;
  size_t memory_budget;
  const isofuse_stop* stop;
  void (*on_progress)(void* user_data, double fraction);
  void (*on_log)(void* user_data, bool warning, const char* message);
  void* user_data;      /* Must last as long as the model, if there is a log. */
  const char* kv_cache; /* "f16" or "q8_0". */
  const char* device_settings;
  const char* lora;  /* A PEFT folder or a GGUF adapter. */
  const char* draft; /* A smaller model, an assistant, "mtp" or "off". NULL: own heads, if any. */
  size_t device_memory;
  bool portable;
} isofuse_load_options;

/* As isofuse::Message. `fields_json` holds such fields as "tool_calls" and "tool_call_id". It and
 * `content` may be NULL. */
typedef struct isofuse_message {
  const char* role;
  const char* content;
  const char* fields_json;
} isofuse_message;

/* As isofuse::ChatOptions and isofuse::ChatFormat. */
typedef struct isofuse_chat_options {
  size_t size;
  const char* system;
  const char* chat_template;
  const char* tools_json;
  const char* arguments_json;
  bool parse_special_tokens;
  const char* date; /* Such as "2025-03-07". */
  const isofuse_message* history;
  size_t history_count;
  const char* cache_scope;
} isofuse_chat_options;

/* As isofuse::SessionOptions. */
typedef struct isofuse_session_options {
  size_t size;
  const char* cache_scope;
} isofuse_session_options;

/* One entry of isofuse::GenerateOptions::logit_bias. */
typedef struct isofuse_bias {
  int32_t token;
  float bias;
} isofuse_bias;

/* As isofuse::GenerateOptions. */
typedef struct isofuse_generate_options {
  size_t size;
  int32_t max_tokens;
  bool own_sampling; /* Whether the next four fields replace the model's defaults. */
  float temperature; /* 0 takes the likeliest token. */
  int32_t top_k;     /* 0 keeps all, as it does for top_p and min_p. */
  float top_p;
  float min_p;
  uint64_t seed;
  const isofuse_bias* biases;
  size_t bias_count;
  float repetition_penalty;
  float presence_penalty;
  float frequency_penalty;
  bool ignore_end_tokens;
  const char* const* stop_texts;
  size_t stop_text_count;
  const char* json_schema;
  int32_t top_logprobs;
  int32_t speculate;
  const isofuse_stop* stop;
  bool ignore_model_settings;
  bool no_parallel_tool_calls;
  bool limit_reasoning; /* Whether the next field applies even if it is 0. */
  int32_t reasoning_budget;
  const char* tool_choice;
  const char* regex;
} isofuse_generate_options;

/* ---- Models ---- */

/* Loads a GGUF file or a Hugging Face folder. */
ISOFUSE_API isofuse_error* isofuse_model_load(const char* path, const isofuse_load_options* options,
                                              isofuse_model** model);

/* Loads a GGUF file's bytes, which must last until the model and all made from it are freed. */
ISOFUSE_API isofuse_error* isofuse_model_load_from_memory(const void* gguf, size_t size,
                                                          const isofuse_load_options* options,
                                                          isofuse_model** model);

/* The memory that loading would take, to which `memory_budget` is held. */
ISOFUSE_API isofuse_error* isofuse_model_estimate(const char* path,
                                                  const isofuse_load_options* options,
                                                  size_t* bytes);

/* How much of it would be on the device, and how much would stay in the host's memory. */
ISOFUSE_API isofuse_error* isofuse_model_estimate_placement(const char* path,
                                                            const isofuse_load_options* options,
                                                            size_t* device_bytes,
                                                            size_t* host_bytes);

/* The model is unloaded once its chats, sessions and replies are freed too. */
ISOFUSE_API void isofuse_model_free(isofuse_model* model);

/* Where it runs, the number of its token ids, and the most tokens in a session. */
ISOFUSE_API const char* isofuse_model_backend(const isofuse_model* model);
ISOFUSE_API const char* isofuse_model_device_name(const isofuse_model* model);
ISOFUSE_API int32_t isofuse_model_vocabulary_size(const isofuse_model* model);
ISOFUSE_API int32_t isofuse_model_context(const isofuse_model* model);

/* From text to tokens and back. Free the result with isofuse_free. Decoded text has a NUL after
 * its `length` bytes; `length` may be NULL. */
ISOFUSE_API isofuse_error* isofuse_encode(const isofuse_model* model, const char* text,
                                          size_t length, bool add_special_tokens, int32_t** tokens,
                                          size_t* count);
ISOFUSE_API isofuse_error* isofuse_decode(const isofuse_model* model, const int32_t* tokens,
                                          size_t count, char** text, size_t* length);

/* ---- Chats ---- */

/* Starts a conversation, or carries on from a snapshot, which holds its own system message,
 * template, tools, arguments and date. Those of the last four that the options set take over. */
ISOFUSE_API isofuse_error* isofuse_chat_start(const isofuse_model* model,
                                              const isofuse_chat_options* options,
                                              isofuse_chat** chat);
ISOFUSE_API isofuse_error* isofuse_chat_restore(const isofuse_model* model, const char* path,
                                                const isofuse_chat_options* options,
                                                isofuse_chat** chat);
ISOFUSE_API void isofuse_chat_free(isofuse_chat* chat);

/* Starts the answer to a message, whose role is usually "user". */
ISOFUSE_API isofuse_error* isofuse_chat_send(isofuse_chat* chat, const char* role, const char* text,
                                             const isofuse_generate_options* options,
                                             isofuse_reply** reply);

/* Adds a message without answering it. */
ISOFUSE_API isofuse_error* isofuse_chat_add(isofuse_chat* chat, const isofuse_message* message);

/* Starts the answer to the messages as they stand, or goes on with the final one. */
ISOFUSE_API isofuse_error* isofuse_chat_answer(isofuse_chat* chat,
                                               const isofuse_generate_options* options,
                                               isofuse_reply** reply);
ISOFUSE_API isofuse_error* isofuse_chat_continue(isofuse_chat* chat,
                                                 const isofuse_generate_options* options,
                                                 isofuse_reply** reply);

/* Gives one of its messages, whose texts are valid until it next changes. False past the last. */
ISOFUSE_API bool isofuse_chat_message(const isofuse_chat* chat, size_t index,
                                      isofuse_message* message);

/* The last turn's prompt and answer, as the model saw them. Valid until it next changes. */
ISOFUSE_API const int32_t* isofuse_chat_tokens(const isofuse_chat* chat, size_t* count);

/* Writes a snapshot. An earlier one is replaced whole or not at all, and no other file ever. */
ISOFUSE_API isofuse_error* isofuse_chat_save(const isofuse_chat* chat, const char* path);

/* ---- Sessions ---- */

/* Starts a sequence that is empty, from a snapshot, or with the tokens of another. */
ISOFUSE_API isofuse_error* isofuse_session_start(const isofuse_model* model,
                                                 isofuse_session** session);
ISOFUSE_API isofuse_error* isofuse_session_restore(const isofuse_model* model, const char* path,
                                                   isofuse_session** session);
ISOFUSE_API isofuse_error* isofuse_session_fork(const isofuse_session* session,
                                                isofuse_session** fork);
ISOFUSE_API void isofuse_session_free(isofuse_session* session);

/* Starts one with options: empty, or from a snapshot if `path` is not NULL. */
ISOFUSE_API isofuse_error* isofuse_session_open(const isofuse_model* model, const char* path,
                                                const isofuse_session_options* options,
                                                isofuse_session** session);

/* Its tokens, which are valid until it next changes. */
ISOFUSE_API const int32_t* isofuse_session_tokens(const isofuse_session* session, size_t* count);

/* Adds tokens, or keeps only the first `length`. */
ISOFUSE_API isofuse_error* isofuse_session_append(isofuse_session* session, const int32_t* tokens,
                                                  size_t count);
ISOFUSE_API isofuse_error* isofuse_session_rewind(isofuse_session* session, int32_t length);

/* Writes the logits that follow the last token. `count` is the size of the vocabulary. */
ISOFUSE_API isofuse_error* isofuse_session_logits(isofuse_session* session, float* logits,
                                                  size_t count);

/* Appends tokens and writes the log-probability of each: NaN for the first of an empty session. */
ISOFUSE_API isofuse_error* isofuse_session_score(isofuse_session* session, const int32_t* tokens,
                                                 size_t count, float* logprobs);

/* Starts generating. Replies that are open together share steps, even on one thread. */
ISOFUSE_API isofuse_error* isofuse_session_generate(isofuse_session* session,
                                                    const isofuse_generate_options* options,
                                                    isofuse_reply** reply);

/* Writes a snapshot. An earlier one is replaced whole or not at all, and no other file ever. */
ISOFUSE_API isofuse_error* isofuse_session_save(const isofuse_session* session, const char* path);

/* ---- Replies ---- */

/* Waits for one more token. False once generation has ended or failed. */
ISOFUSE_API bool isofuse_reply_next(isofuse_reply* reply);

/* The text that the last token added: whole UTF-8, perhaps empty, with a NUL after its `length`
 * bytes. `length` may be NULL. Valid until the next token. */
ISOFUSE_API const char* isofuse_reply_piece(const isofuse_reply* reply, size_t* length);

/* Likewise for what it added to the reply's content, and to its reasoning. */
ISOFUSE_API const char* isofuse_reply_content_piece(const isofuse_reply* reply, size_t* length);
ISOFUSE_API const char* isofuse_reply_reasoning_piece(const isofuse_reply* reply, size_t* length);

/* As isofuse::ToolCall. */
typedef struct isofuse_tool_call {
  const char* id;
  const char* name;
  const char* arguments_json;
} isofuse_tool_call;

/* Gives a call of a reply that has ended, whose texts last as long as that. False past the last. */
ISOFUSE_API bool isofuse_reply_tool_call(const isofuse_reply* reply, size_t index,
                                         isofuse_tool_call* call);

/* The last token for `rank` 0, and from 1 to top_logprobs the likeliest in its place; -1 if there
 * is no such token. `logprob` may be NULL. */
ISOFUSE_API int32_t isofuse_reply_token(const isofuse_reply* reply, size_t rank, float* logprob);

/* "stop", "length", "tool_calls", "cancelled" or "unfinished". */
ISOFUSE_API const char* isofuse_reply_finish_reason(const isofuse_reply* reply);

/* As isofuse::Speculation, for what has been read so far. */
typedef struct isofuse_speculation {
  int32_t drafted;
  int32_t accepted;
  int32_t rounds;
  double seconds;
} isofuse_speculation;

ISOFUSE_API isofuse_speculation isofuse_reply_speculation(const isofuse_reply* reply);

/* Why the reply failed, if it did. Cancelling is no failure. */
ISOFUSE_API isofuse_error* isofuse_reply_error(const isofuse_reply* reply);

/* Cancels it, unless it has ended. */
ISOFUSE_API void isofuse_reply_free(isofuse_reply* reply);

/* ---- Embeddings and reranking ---- */

/* As isofuse::EmbedOptions. */
typedef struct isofuse_embed_options {
  size_t size;
  const char* prompt;
  const char* prompt_name;
  int32_t normalize; /* 1 for yes, -1 for no, and 0 for what the model says. */
  int32_t dimensions;
  bool truncate;
  const isofuse_stop* stop;
  void (*on_progress)(void* user_data, size_t done);
  void* user_data;
} isofuse_embed_options;

/* As isofuse::RerankOptions. */
typedef struct isofuse_rerank_options {
  size_t size;
  const char* prompt;
  bool truncate;
  const isofuse_stop* stop;
  void (*on_progress)(void* user_data, size_t done);
  void* user_data;
} isofuse_rerank_options;

/* The numbers in a vector, or 0 if the model is no embedder. */
ISOFUSE_API int32_t isofuse_model_embedding_size(const isofuse_model* model);

/* Gives `count` vectors of `*dimensions` numbers, one after another, for isofuse_free. `lengths`
 * has each text's bytes, or is NULL if each ends in a NUL. `dimensions` may be NULL. */
ISOFUSE_API isofuse_error* isofuse_embed(const isofuse_model* model, const char* const* texts,
                                         const size_t* lengths, size_t count,
                                         const isofuse_embed_options* options, float** vectors,
                                         size_t* dimensions);

/* Writes a raw logit for each of `count` documents to `scores`. `lengths` is as above. */
ISOFUSE_API isofuse_error* isofuse_rerank(const isofuse_model* model, const char* query,
                                          const char* const* documents, const size_t* lengths,
                                          size_t count, const isofuse_rerank_options* options,
                                          float* scores);

/* ---- Speech ---- */

typedef struct isofuse_speech_model isofuse_speech_model; /* Whisper on a device. */
typedef struct isofuse_transcript isofuse_transcript;     /* What was said in a recording. */

/* As isofuse::TranscribeOptions. */
typedef struct isofuse_transcribe_options {
  size_t size;
  const char* language; /* Such as "en". */
  bool translate;
  bool no_timestamps;
  bool keep_silence;
  int32_t max_tokens;
  const isofuse_stop* stop;
  void (*on_progress)(void* user_data, double fraction);
  void (*on_segment)(void* user_data, double start, double end, const char* text);
  void* user_data;
} isofuse_transcribe_options;

/* Loads a Hugging Face folder. isofuse_model_estimate takes such a folder too. */
ISOFUSE_API isofuse_error* isofuse_speech_load(const char* path,
                                               const isofuse_load_options* options,
                                               isofuse_speech_model** model);
ISOFUSE_API void isofuse_speech_free(isofuse_speech_model* model);

/* Where it runs, and the code of each language that it knows: NULL past the last. */
ISOFUSE_API const char* isofuse_speech_backend(const isofuse_speech_model* model);
ISOFUSE_API const char* isofuse_speech_device_name(const isofuse_speech_model* model);
ISOFUSE_API const char* isofuse_speech_language(const isofuse_speech_model* model, size_t index);

/* `samples` are one channel at 16 kHz, with full scale at -1 and 1. */
ISOFUSE_API isofuse_error* isofuse_transcribe(const isofuse_speech_model* model,
                                              const float* samples, size_t count,
                                              const isofuse_transcribe_options* options,
                                              isofuse_transcript** transcript);
ISOFUSE_API void isofuse_transcript_free(isofuse_transcript* transcript);

/* All its text, and its language. These and the next two last as long as the transcript. */
ISOFUSE_API const char* isofuse_transcript_text(const isofuse_transcript* transcript);
ISOFUSE_API const char* isofuse_transcript_language(const isofuse_transcript* transcript);

/* A segment's text and its times in seconds, or its tokens: NULL past the last segment. `start`
 * and `end` may be NULL. */
ISOFUSE_API const char* isofuse_transcript_segment(const isofuse_transcript* transcript,
                                                   size_t index, double* start, double* end);
ISOFUSE_API const int32_t* isofuse_transcript_tokens(const isofuse_transcript* transcript,
                                                     size_t index, size_t* count);

#ifdef __cplusplus
}
#endif
