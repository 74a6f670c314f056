#include "tools/server/choices.h"

#include <atomic>
#include <mutex>

#include "tools/common/crew.h"
#include "tools/server/api_error.h"

namespace isofuse::tools::server {
namespace {

class Generator {
 public:
  Generator(const CompletionRequest& request, const Model& model, Call& call,
            const std::function<void(const Step&)>& on_step)
      : request_(request), model_(model), call_(call), on_step_(on_step) {}

  void Run() {
    const std::stop_token gone = call_.exchange.gone();
    const int threads = call_.ticket.Await(static_cast<int>(request_.choices()), gone);
    const std::stop_callback cancel(gone, [&] { crew_.Stop(); });
    if (request_.prompts.size() == 1 && request_.samples > 1) WarmTheCache();
    std::atomic<size_t> next = 0;
    crew_.Run(threads, [&] {
      for (size_t choice = next++; choice < request_.choices(); choice = next++) Generate(choice);
    });
  }

 private:
  Session StartSession() const {
    return Must(model_.StartSession({.cache_scope = call_.cache_scope}));
  }

  // So that the samples do not each compute the prompt.
  void WarmTheCache() const {
    Session session = StartSession();
    Must(session.Append(request_.prompts.front().tokens));
    Must(session.Prefill(crew_.token()));
  }

  void Generate(size_t choice) {
    const ChatPrompt& prompt = request_.PromptOf(choice);
    GenerateOptions options =
        request_.OptionsOf(static_cast<int>(choice) % request_.samples, prompt);
    options.stop_token = crew_.token();
    Session session = StartSession();
    std::vector<ScoredToken> scored_prompt;
    if (request_.echo && request_.logprobs) {
      scored_prompt = Must(session.Score(
          prompt.tokens, {.top_logprobs = options.top_logprobs, .stop_token = crew_.token()}));
    } else {
      Must(session.Append(prompt.tokens));
    }
    Reply reply = session.Generate(options);
    Follow(reply, {.choice = choice, .scored_prompt = scored_prompt});
  }

  void Follow(Reply& reply, Step step) {
    const Completion& completion = reply.completion();
    while (reply.Next()) {
      if (completion.tokens.size() == 1)
        call_.metrics.CountFirstToken(call_.since_arrival.seconds());
      call_.metrics.CountTokens(0, 1);
      if (!request_.stream) continue;
      // OpenAI's client counts twice the log-probabilities in a choice's first chunk.
      if (step.is_first) Report(step);
      step = {.choice = step.choice, .is_first = false};
      Step next = WithPieces(step, reply);
      next.tokens = std::span(completion.tokens).last(1);
      Report(next);
    }
    if (!reply.ok()) throw Failure(reply.error());
    if (crew_.token().stop_requested()) throw ApiError(499, "the client has gone");
    step.whole = &completion;
    if (request_.stream) return Report(WithPieces(step, reply));
    step.tokens = completion.tokens;
    step.text = completion.text;
    step.content = completion.content;
    step.reasoning = completion.reasoning;
    Report(step);
  }

  static Step WithPieces(Step step, const Reply& reply) {
    step.text = reply.piece();
    step.content = reply.content_piece();
    step.reasoning = reply.reasoning_piece();
    return step;
  }

  void Report(Step step) {
    const std::lock_guard lock(mutex_);
    // OpenAI's client lists a chat's choices in the order in which they open. An echo's opening
    // has its prompt, so no other choice can send that.
    if (step.is_first && request_.stream && !request_.echo) {
      for (; opened_ <= step.choice; ++opened_) on_step_({.choice = opened_});
      if (step.whole == nullptr) return;
      step.is_first = false;
    }
    on_step_(step);
  }

  const CompletionRequest& request_;
  const Model& model_;
  Call& call_;
  const std::function<void(const Step&)>& on_step_;
  Crew crew_;
  std::mutex mutex_;
  size_t opened_ = 0;  // Choices.
};

}  // namespace

void GenerateChoices(const CompletionRequest& request, const Model& model, Call& call,
                     const std::function<void(const Step&)>& on_step) {
  Generator(request, model, call, on_step).Run();
}

}  // namespace isofuse::tools::server
