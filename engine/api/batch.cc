// The plain batch call: one thread reads many replies.
#include <new>
#include <utility>
#include <vector>

#include "engine/api/reply_impl.h"
#include "engine/base/errors.h"
#include "engine/base/internals.h"

namespace isofuse {
namespace {

struct OpenRequest {
  Reply::Impl* impl() const { return Internals::Of(reply).get(); }
  Job* job() const { return impl() != nullptr ? impl()->job() : nullptr; }

  size_t index;
  Reply reply;
};

Reply StartRequest(const std::shared_ptr<Model::Impl>& model, const Request& request,
                   const CacheScope& batch) {
  return StartReply([&](Reply::Impl& reply) -> absl::Status {
    RETURN_IF_ERROR(model->CheckGenerates());
    const CacheScope scope = request.cache_scope.empty() ? batch : NamedScope(request.cache_scope);
    auto session = request.session != nullptr ? Internals::Of(*request.session)
                                              : std::make_shared<Session::Impl>(model, scope);
    if (session->model != model) return Invalid("the request's session is of another model");
    std::vector<TokenId> tokens = session->tokens;
    tokens.insert(tokens.end(), request.prompt.begin(), request.prompt.end());
    return reply.Start(std::move(session), std::move(tokens), request.options);
  });
}

// Waits until a reply has a token, and reads one from each that has.
void ReadReady(Scheduler& scheduler, std::vector<OpenRequest>& open) {
  std::vector<bool> ready;
  const absl::Status waited = Catching([&] {
    std::vector<Job*> jobs;
    jobs.reserve(open.size());
    for (const OpenRequest& request : open) jobs.push_back(request.job());
    ready = scheduler.WaitForAny(jobs);
    return absl::OkStatus();
  });
  for (size_t i = 0; i < open.size(); ++i) {
    // Without the memory to wait for all, wait for the oldest.
    if (waited.ok() ? ready[i] : i == 0) open[i].reply.Next();
  }
}

}  // namespace

std::vector<Result<Completion>> Model::GenerateBatch(std::span<const Request> requests,
                                                     const BatchCallback& on_done) const {
  // More than fit in one step would only take up cache.
  const size_t most_open = impl_->blueprint.plan.limits.outputs;
  std::vector<Result<Completion>> outcomes(requests.size(), OutOfMemory());
  const CacheScope scope = PrivateScope();
  std::vector<OpenRequest> open;
  try {
    open.reserve(most_open);
  } catch (const std::bad_alloc&) {
    for (size_t i = 0; on_done && i < outcomes.size(); ++i) on_done(i, outcomes[i]);
    return outcomes;
  }
  for (size_t started = 0; started < requests.size() || !open.empty();) {
    if (started < requests.size() && open.size() < most_open) {
      open.push_back({started, StartRequest(impl_, requests[started], scope)});
      ++started;
    } else {
      ReadReady(*impl_->scheduler, open);
    }
    for (OpenRequest& request : open) {
      if (request.job() != nullptr) continue;
      if (Reply::Impl* reply = request.impl())
        outcomes[request.index] = std::move(*reply).Outcome();
      if (on_done) on_done(request.index, outcomes[request.index]);
    }
    std::erase_if(open, [](const OpenRequest& request) { return request.job() == nullptr; });
  }
  return outcomes;
}

}  // namespace isofuse
