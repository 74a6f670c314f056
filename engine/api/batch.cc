// The plain batch call: one thread reads many replies.
#include <utility>
#include <vector>

#include "engine/api/reply_impl.h"
#include "engine/base/errors.h"
#include "engine/base/internals.h"

namespace isofuse {
namespace {

struct OpenRequest {
  Job* job() const { return Internals::Of(reply)->job(); }

  size_t index;
  Reply reply;
};

Reply StartRequest(const std::shared_ptr<Model::Impl>& model, const Request& request) {
  return StartReply([&](Reply::Impl& reply) {
    auto session = request.session != nullptr ? Internals::Of(*request.session)
                                              : std::make_shared<Session::Impl>(model);
    if (session->model != model) return Invalid("the request's session is of another model");
    std::vector<TokenId> tokens = session->tokens;
    tokens.insert(tokens.end(), request.prompt.begin(), request.prompt.end());
    return reply.Start(std::move(session), std::move(tokens), request.options);
  });
}

// Waits until a reply has a token, and reads one from each that has.
void ReadReady(Scheduler& scheduler, std::vector<OpenRequest>& open) {
  std::vector<Job*> jobs;
  jobs.reserve(open.size());
  for (const OpenRequest& request : open) jobs.push_back(request.job());
  const std::vector<bool> ready = scheduler.WaitForAny(jobs);
  for (size_t i = 0; i < open.size(); ++i) {
    if (ready[i]) open[i].reply.Next();
  }
}

}  // namespace

std::vector<Result<Completion>> Model::GenerateBatch(std::span<const Request> requests,
                                                     const BatchCallback& on_done) const {
  // More than fit in one step would only take up cache.
  const size_t most_open = impl_->blueprint.plan.limits.outputs;
  std::vector<Result<Completion>> outcomes(requests.size(), Completion{});
  std::vector<OpenRequest> open;
  for (size_t started = 0; started < requests.size() || !open.empty();) {
    if (started < requests.size() && open.size() < most_open) {
      open.push_back({started, StartRequest(impl_, requests[started])});
      ++started;
    } else {
      ReadReady(*impl_->scheduler, open);
    }
    for (OpenRequest& request : open) {
      if (request.job() != nullptr) continue;
      outcomes[request.index] = request.reply.Collect();
      if (on_done) on_done(request.index, outcomes[request.index]);
    }
    std::erase_if(open, [](const OpenRequest& request) { return request.job() == nullptr; });
  }
  return outcomes;
}

}  // namespace isofuse
