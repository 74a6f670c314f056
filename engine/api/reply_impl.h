#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "engine/api/session_impl.h"
#include "engine/text/replies/reply_parser.h"
#include "graph/status.h"
#include "isofuse/reply.h"
#include "models/text/text_stream.h"

namespace isofuse {

// The reading end of a generating job: turns its tokens into text and decides when to stop.
class Reply::Impl {
 public:
  using EndCallback = std::function<absl::Status(const Completion&)>;

  Impl() = default;
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() { Cancel(); }

  // Gives the session `tokens` in place of its own, until the reply fails. If it does not, `on_end`
  // is called, which has to change nothing if it fails.
  absl::Status Start(std::shared_ptr<Session::Impl> session, std::vector<TokenId> tokens,
                     const GenerateOptions& options, EndCallback on_end = {});

  bool Next();
  void Cancel();
  Result<Completion> Collect();

  // Of a reply that has ended. Takes no memory.
  Result<Completion> Outcome() &&;

  // Does `work`; if that fails, so does the reply.
  void Try(absl::FunctionRef<absl::Status()> work);

  // Null once the reply has ended.
  Job* job() const { return job_ ? &job_->job() : nullptr; }
  std::string_view piece() const { return std::string_view(completion_.text).substr(piece_); }
  std::string_view content_piece() const {
    return std::string_view(completion_.content).substr(content_piece_);
  }
  std::string_view reasoning_piece() const {
    return std::string_view(completion_.reasoning).substr(reasoning_piece_);
  }
  const Completion& completion() const { return completion_; }
  const std::optional<Error>& error() const { return error_; }

 private:
  absl::Status ReadToken();
  void Deliver(const std::string& text);
  FinishReason LimitReached() const;
  absl::Status End(FinishReason reason);
  void Undo();

  std::shared_ptr<Session::Impl> session_;
  std::vector<TokenId> tokens_before_;
  std::optional<OpenJob> job_;
  std::optional<TextStream> text_;  // If the model has a vocabulary.
  std::shared_ptr<const ReplyFormat> format_;
  std::optional<ReplyParser> parser_;
  std::optional<int> max_tokens_;
  std::vector<TokenId> end_tokens_;
  EndCallback on_end_;

  Completion completion_;
  size_t piece_ = 0;  // Where in the text the last piece begins.
  size_t content_piece_ = 0;
  size_t reasoning_piece_ = 0;
  std::optional<Error> error_;
  // Set while collecting: the copy is made before the reply counts as a success.
  std::optional<Completion> collected_;
};

const Error& OutOfMemory();

// A reply that `start` has started, or that has failed with it. It has no Impl if there was no
// memory for one.
Reply StartReply(absl::FunctionRef<absl::Status(Reply::Impl&)> start);

}  // namespace isofuse
