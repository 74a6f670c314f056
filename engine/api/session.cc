#include <algorithm>
#include <utility>

#include "engine/api/reply_impl.h"
#include "engine/api/saving.h"
#include "engine/api/session_impl.h"
#include "engine/base/errors.h"
#include "engine/tasks/generation/options.h"

namespace isofuse {
namespace {

// What follows the last token.
absl::StatusOr<Prediction> PredictNext(Session::Impl& session, bool keep_logits,
                                       std::stop_token stop_token) {
  RETURN_IF_ERROR(session.CheckFree());
  if (session.tokens.empty()) return Invalid("the session has no tokens");
  const int length = static_cast<int>(session.tokens.size());
  return OpenJob(session, {.tokens = session.tokens,
                           .first = length - 1,
                           .end = length,
                           .keep_logits = keep_logits,
                           .stop_token = std::move(stop_token)})
      .Next();
}

absl::StatusOr<std::vector<ScoredToken>> ScoreTokens(Session::Impl& session,
                                                     std::span<const TokenId> more,
                                                     const ScoreOptions& options) {
  RETURN_IF_ERROR(session.CheckSplice(session.tokens.size(), more));
  RETURN_IF_ERROR(CheckTopLogprobs(options.top_logprobs, session.model->info()));
  std::vector<ScoredToken> scores;
  if (more.empty()) return scores;

  std::vector<TokenId> tokens = session.tokens;
  tokens.insert(tokens.end(), more.begin(), more.end());
  const int before = static_cast<int>(session.tokens.size());
  const int last = static_cast<int>(tokens.size()) - 1;
  const int first = std::max(before - 1, 0);
  const int end = options.on_logits ? last + 1 : last;
  OpenJob job(session, {.tokens = tokens,
                        .first = first,
                        .end = end,
                        .top_logprobs = options.top_logprobs,
                        .keep_logits = options.on_logits != nullptr,
                        .stop_token = options.stop_token});
  for (int position = first; position < end; ++position) {
    ASSIGN_OR_RETURN(Prediction prediction, job.Next());
    if (position < last) scores.push_back(std::move(prediction.token));
    if (position >= before && options.on_logits) options.on_logits(prediction.logits);
  }
  session.tokens = std::move(tokens);
  return scores;
}

}  // namespace

Session::Impl::Impl(std::shared_ptr<Model::Impl> owner, CacheScope scope)
    : model(std::move(owner)), state(*scheduler().WithBatcher([&](Batcher& batcher) {
        return &batcher.Open(model->shares_prefixes ? std::move(scope) : PrivateScope());
      })) {}

Session::Impl::~Impl() { scheduler().Close(state); }

std::shared_ptr<Session::Impl> Session::Impl::Fork() const {
  auto fork = std::make_shared<Impl>(model, state.scope());
  fork->tokens = tokens;
  scheduler().WithBatcher([&](Batcher& batcher) {
    fork->state.ForkFrom(state);
    batcher.MarkIdle(fork->state);
  });
  return fork;
}

absl::Status Session::Impl::CheckFree() const {
  if (!busy) return absl::OkStatus();
  return absl::FailedPreconditionError("the session is busy: finish or cancel its reply first");
}

absl::Status Session::Impl::CheckSplice(size_t kept, std::span<const TokenId> more) const {
  RETURN_IF_ERROR(CheckFree());
  if (const size_t length = kept + more.size(); length > model->info().context) {
    return Invalid("the prompt has ", length, " tokens, but the context holds only ",
                   model->info().context);
  }
  for (const TokenId token : more) RETURN_IF_ERROR(model->CheckToken(token));
  return absl::OkStatus();
}

absl::Status Session::Impl::Splice(size_t kept, std::span<const TokenId> more) {
  RETURN_IF_ERROR(CheckSplice(kept, more));
  const std::vector<TokenId> copy(more.begin(), more.end());
  // Whatever can fail comes first.
  if (const size_t length = kept + copy.size(); length > tokens.capacity()) {
    tokens.reserve(std::max(length, 2 * tokens.capacity()));
  }
  if (kept < tokens.size()) {
    scheduler().WithBatcher([&](Batcher& batcher) {
      state.CutBack(static_cast<int>(kept));
      batcher.MarkIdle(state);
    });
    tokens.resize(kept);
  }
  tokens.insert(tokens.end(), copy.begin(), copy.end());
  return absl::OkStatus();
}

absl::Status Session::Impl::Assign(std::span<const TokenId> all) {
  const size_t same = std::ranges::mismatch(all, tokens).in1 - all.begin();
  return Splice(same, all.subspan(same));
}

OpenJob::OpenJob(Session::Impl& session, JobSpec spec)
    : session_(session), job_(std::make_shared<Job>(std::move(spec), session.state)) {
  session_.scheduler().WithBatcher([&](Batcher& batcher) { batcher.Start(job_); });
  session_.busy = true;
}

OpenJob::~OpenJob() {
  session_.scheduler().Finish(*job_, static_cast<int>(session_.tokens.size()));
  session_.busy = false;
}

absl::StatusOr<Prediction> OpenJob::Next() { return session_.scheduler().Next(*job_); }

Session::Session(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

std::span<const TokenId> Session::tokens() const { return impl_->tokens; }

Result<void> Session::Append(std::span<const TokenId> tokens) {
  return Attempt([&] { return impl_->Splice(impl_->tokens.size(), tokens); });
}

Result<void> Session::Assign(std::span<const TokenId> tokens) {
  return Attempt([&] { return impl_->Assign(tokens); });
}

Result<void> Session::Rewind(int length) {
  return Attempt([&] {
    if (length < 0 || length > std::ssize(impl_->tokens)) {
      return Invalid("cannot rewind to ", length, " tokens: the session has ",
                     impl_->tokens.size());
    }
    return impl_->Splice(length, {});
  });
}

Result<void> Session::Prefill(std::stop_token stop_token) {
  if (impl_->tokens.empty()) return {};
  return Attempt([&] { return PredictNext(*impl_, false, std::move(stop_token)).status(); });
}

Result<std::vector<float>> Session::Logits(std::stop_token stop_token) {
  return Attempt([&]() -> absl::StatusOr<std::vector<float>> {
    ASSIGN_OR_RETURN(Prediction prediction, PredictNext(*impl_, true, std::move(stop_token)));
    return std::move(prediction.logits);
  });
}

Result<std::vector<ScoredToken>> Session::Score(std::span<const TokenId> tokens,
                                                const ScoreOptions& options) {
  return Attempt([&] { return ScoreTokens(*impl_, tokens, options); });
}

Reply Session::Generate(const GenerateOptions& options) {
  return StartReply([&](Reply::Impl& reply) { return reply.Start(impl_, impl_->tokens, options); });
}

Result<Session> Session::Fork() const {
  return Attempt([&]() -> absl::StatusOr<Session> {
    RETURN_IF_ERROR(impl_->CheckFree());
    return Session(impl_->Fork());
  });
}

Result<void> Session::Save(const std::filesystem::path& path) const {
  return Attempt([&] { return SaveSnapshot(path, *impl_, nullptr); });
}

}  // namespace isofuse
