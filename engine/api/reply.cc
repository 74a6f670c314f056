#include <algorithm>
#include <new>
#include <utility>

#include "engine/api/reply_impl.h"
#include "engine/base/errors.h"
#include "engine/base/internals.h"
#include "engine/tasks/generation/options.h"
#include "engine/text/replies/calls.h"
#include "engine/text/text_codec_impl.h"

namespace isofuse {

std::string_view ToString(FinishReason reason) {
  switch (reason) {
    case FinishReason::kEndToken:
    case FinishReason::kStopText:
    case FinishReason::kJsonComplete:
      return "stop";
    case FinishReason::kMaxTokens:
    case FinishReason::kContextFull:
      return "length";
    case FinishReason::kToolCalls:
      return "tool_calls";
    case FinishReason::kCancelled:
      return "cancelled";
    case FinishReason::kUnfinished:
      break;
  }
  return "unfinished";
}

const Error& OutOfMemory() {
  static const Error kError(ErrorCode::kOutOfMemory, "out of memory");  // Too short for the heap.
  return kError;
}

Reply StartReply(absl::FunctionRef<absl::Status(Reply::Impl&)> start) {
  std::unique_ptr<Reply::Impl> reply(new (std::nothrow) Reply::Impl);
  if (reply) reply->Try([&] { return start(*reply); });
  return Internals::Wrap<Reply>(std::move(reply));
}

absl::Status Reply::Impl::Start(std::shared_ptr<Session::Impl> session, std::vector<TokenId> tokens,
                                const GenerateOptions& options, EndCallback on_end) {
  const size_t same = std::ranges::mismatch(tokens, session->tokens).in1 - tokens.begin();
  RETURN_IF_ERROR(session->CheckSplice(same, std::span(tokens).subspan(same)));
  ASSIGN_OR_RETURN(const GenerateOptions settled, WithDefaults(options, *session->model));
  ASSIGN_OR_RETURN(JobSpec spec,
                   GenerationJob(*session->model, tokens, settled, session->state.scope()));

  format_ = settled.reply_format;
  parser_.emplace(*format_, /*free=*/!HasPattern(settled));
  if (const TextCodec::Impl* codec = session->model->codec()) {
    text_.emplace(codec->tokenizer, settled.stop);
    for (const TokenId token : format_->begun) parser_->Skip(text_->Skip(token));
  }
  max_tokens_ = settled.max_tokens;
  end_tokens_ = spec.end_tokens;
  on_end_ = std::move(on_end);
  tokens_before_ = session->tokens;
  RETURN_IF_ERROR(session->Splice(same, {}));
  session_ = std::move(session);
  session_->tokens = std::move(tokens);
  if (const FinishReason limit = LimitReached(); limit != FinishReason::kUnfinished) {
    return End(limit);
  }
  job_.emplace(*session_, std::move(spec));
  return absl::OkStatus();
}

bool Reply::Impl::Next() {
  piece_ = completion_.text.size();
  content_piece_ = completion_.content.size();
  reasoning_piece_ = completion_.reasoning.size();
  const size_t read = completion_.tokens.size();
  if (job_) Try([&] { return ReadToken(); });
  return completion_.tokens.size() > read;
}

void Reply::Impl::Cancel() {
  if (!job_) return;
  Try([&] { return End(FinishReason::kCancelled); });
}

Result<Completion> Reply::Impl::Collect() {
  if (job_) collected_.emplace();
  while (Next()) continue;
  try {
    if (error_) return *error_;
    return collected_ ? *std::exchange(collected_, std::nullopt) : Completion(completion_);
  } catch (const std::bad_alloc&) {
    return OutOfMemory();
  }
}

Result<Completion> Reply::Impl::Outcome() && {
  if (error_) return *std::move(error_);
  return std::move(completion_);
}

void Reply::Impl::Try(absl::FunctionRef<absl::Status()> work) {
  if (const absl::Status status = Catching(work); !status.ok()) {
    Undo();
    completion_.tool_calls.clear();
    completion_.finish_reason = FinishReason::kUnfinished;
    error_ = ToError(status);
  }
}

// Takes no memory.
void Reply::Impl::Undo() {
  job_.reset();
  if (!session_) return;
  std::vector<TokenId>& tokens = session_->tokens;
  const size_t same = std::ranges::mismatch(tokens, tokens_before_).in1 - tokens.begin();
  session_->Splice(same, {}).IgnoreError();  // Cutting back a free session cannot fail.
  tokens = std::move(tokens_before_);
  session_.reset();
}

absl::Status Reply::Impl::ReadToken() {
  absl::StatusOr<Prediction> prediction = job_->Next();
  if (absl::IsCancelled(prediction.status())) return End(FinishReason::kCancelled);
  RETURN_IF_ERROR(prediction.status());
  if (prediction->progress == Progress::kStuck) {
    return Invalid("each token that the schema, regex or tools allow next is banned or missing");
  }
  if (const absl::Status& failure = prediction->proposer_failure; !failure.ok()) {
    session_->model->Log(LogLevel::kWarning,
                         "a reply goes on without guesses: ", ToError(failure).message());
  }
  completion_.speculation += prediction->speculation;
  const TokenId token = prediction->token.id;
  session_->tokens.push_back(token);
  completion_.tokens.push_back(std::move(prediction->token));

  const bool is_end = std::ranges::count(end_tokens_, token) > 0;
  FinishReason reason = is_end ? FinishReason::kEndToken : LimitReached();
  if (prediction->progress == Progress::kComplete) reason = FinishReason::kJsonComplete;
  if (text_ && std::ranges::count(session_->model->info().end_tokens, token) == 0) {
    Deliver(text_->Push(token));
    if (text_->stopped()) reason = FinishReason::kStopText;
  }
  return reason == FinishReason::kUnfinished ? absl::OkStatus() : End(reason);
}

void Reply::Impl::Deliver(const std::string& text) {
  completion_.text += text;
  parser_->Push(text, completion_);
}

FinishReason Reply::Impl::LimitReached() const {
  if (std::ssize(completion_.tokens) == max_tokens_) return FinishReason::kMaxTokens;
  if (std::ssize(session_->tokens) == session_->model->info().context) {
    return FinishReason::kContextFull;
  }
  return FinishReason::kUnfinished;
}

absl::Status Reply::Impl::End(FinishReason reason) {
  job_.reset();
  if (text_) {
    Deliver(text_->Finish());
    if (text_->stopped()) reason = FinishReason::kStopText;
  }
  const bool whole = reason == FinishReason::kEndToken || reason == FinishReason::kJsonComplete;
  parser_->Finish(/*cut_off=*/!whole, completion_);
  if (!completion_.tool_calls.empty()) {
    AssignIds(completion_.tool_calls, session_->tokens);
    if (whole) reason = FinishReason::kToolCalls;
  }
  completion_.finish_reason = reason;
  if (collected_) collected_ = completion_;
  if (on_end_) RETURN_IF_ERROR(std::exchange(on_end_, {})(completion_));
  session_.reset();
  return absl::OkStatus();
}

Reply::Reply(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Reply::Reply(Reply&&) noexcept = default;
Reply& Reply::operator=(Reply&&) noexcept = default;
Reply::~Reply() = default;

bool Reply::Next() { return impl_ && impl_->Next(); }
std::string_view Reply::piece() const { return impl_ ? impl_->piece() : ""; }
std::string_view Reply::content_piece() const { return impl_ ? impl_->content_piece() : ""; }
std::string_view Reply::reasoning_piece() const { return impl_ ? impl_->reasoning_piece() : ""; }
bool Reply::ok() const { return impl_ && !impl_->error(); }
const Error& Reply::error() const { return impl_ ? *impl_->error() : OutOfMemory(); }
Result<Completion> Reply::Collect() { return impl_ ? impl_->Collect() : OutOfMemory(); }

void Reply::Cancel() {
  if (impl_) impl_->Cancel();
}

const Completion& Reply::completion() const {
  static const Completion kNothing;
  return impl_ ? impl_->completion() : kNothing;
}

Reply::Iterator Reply::begin() {
  Iterator iterator(this);
  ++iterator;
  return iterator;
}

Reply::Iterator& Reply::Iterator::operator++() {
  while (reply_->Next() && reply_->piece().empty()) continue;
  return *this;
}

}  // namespace isofuse
