// The C API's chats and replies.
#include "engine/c_api/calls.h"
#include "engine/c_api/options.h"
#include "isofuse/c_api.h"

// NOLINTBEGIN(google-build-using-namespace): C has only the global one to define these in.
using namespace isofuse;
using namespace isofuse::c_api;
// NOLINTEND(google-build-using-namespace)

namespace {

// A piece is the end of a std::string, so a NUL follows it.
const char* GivePiece(std::string_view piece, size_t* length) {
  SetIfWanted(length, piece.size());
  return piece.data();
}

}  // namespace

isofuse_error* isofuse_chat_start(const isofuse_model* model, const isofuse_chat_options* options,
                                  isofuse_chat** chat) {
  return Create(chat, [&] { return Required(model, "model")->StartChat(Convert(options)); });
}

isofuse_error* isofuse_chat_restore(const isofuse_model* model, const char* path,
                                    const isofuse_chat_options* options, isofuse_chat** chat) {
  return Create(chat, [&] {
    const ChatOptions given = Convert(options);
    return Required(model, "model")
        ->RestoreChat(Required(path, "path"), given.format, {given.cache_scope});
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

isofuse_error* isofuse_chat_add(isofuse_chat* chat, const isofuse_message* message) {
  return Guarded(
      [&] { Must(Required(chat, "chat")->Add(Convert(*Required(message, "message")))); });
}

isofuse_error* isofuse_chat_answer(isofuse_chat* chat, const isofuse_generate_options* options,
                                   isofuse_reply** reply) {
  return Create(reply, [&] { return Required(chat, "chat")->Answer(Convert(options)); });
}

isofuse_error* isofuse_chat_continue(isofuse_chat* chat, const isofuse_generate_options* options,
                                     isofuse_reply** reply) {
  return Create(reply, [&] { return Required(chat, "chat")->Continue(Convert(options)); });
}

bool isofuse_chat_message(const isofuse_chat* chat, size_t index, isofuse_message* message) {
  if (index >= chat->messages().size()) return false;
  const auto& [role, content, fields_json] = chat->messages()[index];
  *message = {role.c_str(), content.c_str(), fields_json.c_str()};
  return true;
}

const int32_t* isofuse_chat_tokens(const isofuse_chat* chat, size_t* count) {
  *count = chat->tokens().size();
  return chat->tokens().data();
}

isofuse_error* isofuse_chat_save(const isofuse_chat* chat, const char* path) {
  return Guarded([&] { Must(Required(chat, "chat")->Save(Required(path, "path"))); });
}

bool isofuse_reply_next(isofuse_reply* reply) { return reply->Next(); }

const char* isofuse_reply_piece(const isofuse_reply* reply, size_t* length) {
  return GivePiece(reply->piece(), length);
}

const char* isofuse_reply_content_piece(const isofuse_reply* reply, size_t* length) {
  return GivePiece(reply->content_piece(), length);
}

const char* isofuse_reply_reasoning_piece(const isofuse_reply* reply, size_t* length) {
  return GivePiece(reply->reasoning_piece(), length);
}

bool isofuse_reply_tool_call(const isofuse_reply* reply, size_t index, isofuse_tool_call* call) {
  if (index >= reply->completion().tool_calls.size()) return false;
  const auto& [id, name, arguments_json] = reply->completion().tool_calls[index];
  *call = {id.c_str(), name.c_str(), arguments_json.c_str()};
  return true;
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

isofuse_speculation isofuse_reply_speculation(const isofuse_reply* reply) {
  const auto& [drafted, accepted, rounds, seconds] = reply->completion().speculation;
  return {drafted, accepted, rounds, seconds};
}

isofuse_error* isofuse_reply_error(const isofuse_reply* reply) {
  return Guarded([&] {
    if (!Required(reply, "reply")->ok()) throw reply->error();
  });
}

void isofuse_reply_free(isofuse_reply* reply) { delete reply; }
