#include <algorithm>
#include <utility>

#include "engine/api/reply_impl.h"
#include "engine/base/errors.h"
#include "engine/base/internals.h"
#include "engine/tasks/generation/options.h"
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
    case FinishReason::kCancelled:
      return "cancelled";
    case FinishReason::kUnfinished:
      break;
  }
  return "unfinished";
}

Reply StartReply(absl::FunctionRef<absl::Status(Reply::Impl&)> start) {
  auto reply = std::make_unique<Reply::Impl>();
  reply->Try([&] { return start(*reply); });
  return Internals::Wrap<Reply>(std::move(reply));
}

absl::Status Reply::Impl::Start(std::shared_ptr<Session::Impl> session, std::vector<TokenId> tokens,
                                const GenerateOptions& options, EndCallback on_end) {
  const size_t same = std::ranges::mismatch(tokens, session->tokens).in1 - tokens.begin();
  RETURN_IF_ERROR(session->CheckSplice(same, std::span(tokens).subspan(same)));
  ASSIGN_OR_RETURN(const GenerateOptions settled, WithDefaults(options, *session->model));
  ASSIGN_OR_RETURN(JobSpec spec, GenerationJob(*session->model, tokens, settled));

  if (const TextCodec::Impl* codec = session->model->codec()) {
    text_.emplace(codec->tokenizer, settled.stop);
  }
  max_tokens_ = settled.max_tokens;
  end_tokens_ = spec.end_tokens;
  on_end_ = std::move(on_end);
  tokens_before_ = session->tokens;
  RETURN_IF_ERROR(session->Splice(same, {}));
  session_ = std::move(session);
  session_->tokens = std::move(tokens);
  if (const FinishReason limit = LimitReached(); limit != FinishReason::kUnfinished) {
    End(limit);
  } else {
    job_.emplace(*session_, std::move(spec));
  }
  return absl::OkStatus();
}

bool Reply::Impl::Next() {
  piece_ = completion_.text.size();
  const size_t read = completion_.tokens.size();
  if (job_) Try([&] { return ReadToken(); });
  return completion_.tokens.size() > read;
}

void Reply::Impl::Cancel() {
  if (!job_) return;
  Try([&] {
    End(FinishReason::kCancelled);
    return absl::OkStatus();
  });
}

void Reply::Impl::Try(absl::FunctionRef<absl::Status()> work) {
  if (const absl::Status status = Catching(work); !status.ok()) {
    Undo();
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
  if (absl::IsCancelled(prediction.status())) {
    End(FinishReason::kCancelled);
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(prediction.status());
  if (prediction->progress == Progress::kStuck) {
    return Invalid("each token that the JSON Schema allows next is banned or missing");
  }
  const TokenId token = prediction->token.id;
  session_->tokens.push_back(token);
  completion_.tokens.push_back(std::move(prediction->token));

  const bool is_end = std::ranges::count(end_tokens_, token) > 0;
  FinishReason reason = is_end ? FinishReason::kEndToken : LimitReached();
  if (prediction->progress == Progress::kComplete) reason = FinishReason::kJsonComplete;
  if (text_ && std::ranges::count(session_->model->info().end_tokens, token) == 0) {
    completion_.text += text_->Push(token);
    if (text_->stopped()) reason = FinishReason::kStopText;
  }
  if (reason != FinishReason::kUnfinished) End(reason);
  return absl::OkStatus();
}

FinishReason Reply::Impl::LimitReached() const {
  if (std::ssize(completion_.tokens) == max_tokens_) return FinishReason::kMaxTokens;
  if (std::ssize(session_->tokens) == session_->model->info().context) {
    return FinishReason::kContextFull;
  }
  return FinishReason::kUnfinished;
}

void Reply::Impl::End(FinishReason reason) {
  job_.reset();
  if (text_) {
    completion_.text += text_->Finish();
    if (text_->stopped()) reason = FinishReason::kStopText;
  }
  if (on_end_) std::exchange(on_end_, {})(completion_);
  completion_.finish_reason = reason;
  session_.reset();
}

Reply::Reply(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Reply::Reply(Reply&&) noexcept = default;
Reply& Reply::operator=(Reply&&) noexcept = default;
Reply::~Reply() = default;

bool Reply::Next() { return impl_->Next(); }
std::string_view Reply::piece() const { return impl_->piece(); }
void Reply::Cancel() { impl_->Cancel(); }
const Completion& Reply::completion() const { return impl_->completion(); }
bool Reply::ok() const { return !impl_->error().has_value(); }
const Error& Reply::error() const { return *impl_->error(); }

Result<Completion> Reply::Collect() {
  while (Next()) continue;
  if (!ok()) return error();
  return Attempt([&] { return absl::StatusOr<Completion>(completion()); });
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
