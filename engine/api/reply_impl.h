#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "engine/api/session_impl.h"
#include "graph/status.h"
#include "isofuse/reply.h"
#include "models/text/text_stream.h"

namespace isofuse {

// The reading end of a generating job: turns its tokens into text and decides when to stop.
class Reply::Impl {
 public:
  using EndCallback = std::function<void(const Completion&)>;

  Impl() = default;
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() { Cancel(); }

  // Gives the session `tokens` in place of its own, until the reply fails. If it does not, `on_end`
  // is called, which has to change nothing if it throws.
  absl::Status Start(std::shared_ptr<Session::Impl> session, std::vector<TokenId> tokens,
                     const GenerateOptions& options, EndCallback on_end = {});

  bool Next();
  void Cancel();

  // Does `work`; if that fails, so does the reply.
  void Try(absl::FunctionRef<absl::Status()> work);

  // Null once the reply has ended.
  Job* job() const { return job_ ? &job_->job() : nullptr; }
  std::string_view piece() const { return std::string_view(completion_.text).substr(piece_); }
  const Completion& completion() const { return completion_; }
  const std::optional<Error>& error() const { return error_; }

 private:
  absl::Status ReadToken();
  FinishReason LimitReached() const;
  void End(FinishReason reason);
  void Undo();

  std::shared_ptr<Session::Impl> session_;
  std::vector<TokenId> tokens_before_;
  std::optional<OpenJob> job_;
  std::optional<TextStream> text_;  // If the model has a vocabulary.
  std::optional<int> max_tokens_;
  std::vector<TokenId> end_tokens_;
  EndCallback on_end_;

  Completion completion_;
  size_t piece_ = 0;  // Where in the text the last piece begins.
  std::optional<Error> error_;
};

// A reply that `start` has started, or that has failed with it.
Reply StartReply(absl::FunctionRef<absl::Status(Reply::Impl&)> start);

}  // namespace isofuse
