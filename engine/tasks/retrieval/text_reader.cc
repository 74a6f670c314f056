#include "engine/tasks/retrieval/text_reader.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <future>
#include <list>
#include <memory>
#include <utility>

#include "engine/base/errors.h"
#include "graph/arithmetic.h"

namespace isofuse {
namespace {

constexpr size_t kBlockTexts = 64;
constexpr size_t kMostBlocksAhead = 8;

absl::Status About(const TextSource& texts, size_t index, const absl::Status& status) {
  if (absl::IsCancelled(status) || absl::IsResourceExhausted(status)) return status;
  return {status.code(), absl::StrCat(std::string(texts.noun), " ", index, ": ", status.message())};
}

absl::Status CheckIds(std::span<const TokenId> tokens, const ModelInfo& info) {
  if (tokens.empty()) return Invalid("it has no tokens");
  for (const TokenId token : tokens) {
    if (token < 0 || token >= info.vocabulary_size)
      return Invalid("token id ", token, " is outside the model's ", info.vocabulary_size,
                     " tokens");
  }
  return absl::OkStatus();
}

// Tokenises texts in order, a block at a time. A GPU reads faster than one thread tokenises, so for
// it other threads work on the next few blocks.
class TextQueue {
 public:
  enum class Which : uint8_t { kAll, kDoubtful };

  TextQueue(const TextSource& texts, Which which, const ModelInfo& info)
      : texts_(texts), which_(which), info_(info) {}

  size_t taken() const { return taken_; }
  bool empty() const { return taken_ == texts_.count; }

  absl::StatusOr<TokenizedText> Pop() {
    if (texts_.stop_token.stop_requested()) return absl::CancelledError("cancelled");
    if (taken_ % kBlockTexts == 0) {
      ASSIGN_OR_RETURN(current_, NextBlock());
    }
    return std::move(current_[taken_++ % kBlockTexts]);
  }

 private:
  using Block = absl::StatusOr<std::vector<TokenizedText>>;

  Block Tokenize(size_t first) const {
    std::vector<TokenizedText> block(std::min(kBlockTexts, texts_.count - first));
    for (size_t index = first; index < first + block.size(); ++index) {
      if (which_ == Which::kDoubtful && !texts_.may_be_too_long(index)) continue;
      absl::StatusOr<TokenizedText> text = texts_.tokenize(index);
      const absl::Status status = text.ok() ? CheckIds(text->tokens, info_) : text.status();
      if (!status.ok()) return About(texts_, index, status);
      block[index - first] = *std::move(text);
    }
    return block;
  }

  Block NextBlock() {
    std::future<Block> begun;
    if (!ahead_.empty()) {
      begun = std::move(ahead_.front());
      ahead_.pop_front();
    }
    while (info_.device.backend != "cpu" && ahead_.size() < kMostBlocksAhead) {
      const size_t first = taken_ + (ahead_.size() + 1) * kBlockTexts;
      if (first >= texts_.count) break;
      ahead_.push_back(std::async(&TextQueue::Tokenize, this, first));
    }
    return begun.valid() ? begun.get() : Tokenize(taken_);
  }

  const TextSource& texts_;
  const Which which_;
  const ModelInfo& info_;
  size_t taken_ = 0;
  std::vector<TokenizedText> current_;
  std::deque<std::future<Block>> ahead_;  // Last, since its destructor waits for the threads.
};

JobSpec JobFor(TokenizedText text, const Graph& graph, std::stop_token stop_token) {
  const int length = static_cast<int>(text.tokens.size());
  JobSpec spec;
  spec.tokens = std::move(text.tokens);
  spec.first = graph.bidirectional ? 0 : length - 1;
  spec.end = length;
  spec.keep_logits = true;
  spec.stop_token = std::move(stop_token);
  if (graph.inputs.empty()) return spec;
  const size_t types = graph.columns(graph.inputs.front());
  spec.token_inputs.resize(length * types);
  for (size_t row = 0; row < length; ++row)
    spec.token_inputs[row * types + (row + text.marked >= length ? 1 : 0)] = 1;
  return spec;
}

// A text's job, and the state that it has to itself.
class OpenText {
 public:
  OpenText(Scheduler& scheduler, const CacheScope& scope, size_t place, int tokens)
      : index(place),
        pages(CeilDiv(tokens, kPageTokens)),
        scheduler_(scheduler),
        state_(*scheduler.WithBatcher([&](Batcher& batcher) { return &batcher.Open(scope); })) {}
  OpenText(const OpenText&) = delete;
  OpenText& operator=(const OpenText&) = delete;
  ~OpenText() {
    if (job_) scheduler_.Finish(*job_, 0);
    scheduler_.Close(state_);
  }

  void Start(JobSpec spec) {
    job_ = std::make_shared<Job>(std::move(spec), state_);
    scheduler_.WithBatcher([&](Batcher& batcher) { batcher.Start(job_); });
  }

  Job& job() const { return *job_; }

  const size_t index;
  const int pages;

 private:
  Scheduler& scheduler_;
  SequenceState& state_;
  std::shared_ptr<Job> job_;
};

absl::StatusOr<std::vector<float>> RowsOf(Job& job, Scheduler& scheduler) {
  ASSIGN_OR_RETURN(Prediction prediction, scheduler.Next(job));
  if (std::ranges::count_if(prediction.logits, [](float x) { return !std::isfinite(x); }) > 0) {
    return absl::DataLossError(
        "the model computed a number that is not finite; its weights may be damaged");
  }
  return std::move(prediction.logits);
}

}  // namespace

absl::StatusOr<int64_t> TextReader::Read(const TextSource& texts, Take take) const {
  if (texts.count > kBlockTexts) {
    for (TextQueue trial(texts, TextQueue::Which::kDoubtful, blueprint.info); !trial.empty();)
      RETURN_IF_ERROR(trial.Pop().status());
  }

  const Plan& plan = blueprint.plan;
  const CacheScope scope = PrivateScope();
  TextQueue queue(texts, TextQueue::Which::kAll, blueprint.info);
  std::list<OpenText> open;
  int open_pages = 0;
  int64_t tokens = 0;
  while (!queue.empty() || !open.empty()) {
    while (!queue.empty() && open_pages < plan.limits.pages) {
      const size_t index = queue.taken();
      ASSIGN_OR_RETURN(TokenizedText text, queue.Pop());
      const int length = static_cast<int>(text.tokens.size());
      open.emplace_back(scheduler, shares_prefixes ? scope : PrivateScope(), index, length)
          .Start(JobFor(std::move(text), plan.graph, texts.stop_token));
      open_pages += open.back().pages;
      tokens += length;
    }

    std::vector<Job*> jobs;
    for (const OpenText& text : open) jobs.push_back(&text.job());
    auto text = open.begin();
    for (const bool ready : scheduler.WaitForAny(jobs)) {
      if (!ready) {
        ++text;
        continue;
      }
      const absl::StatusOr<std::vector<float>> rows = RowsOf(text->job(), scheduler);
      if (!rows.ok()) return About(texts, text->index, rows.status());
      take(text->index, *rows);
      open_pages -= text->pages;
      text = open.erase(text);
    }
    if (texts.on_progress) {
      const DefaultArithmetic restored;  // Whatever the callback leaves behind.
      texts.on_progress(queue.taken() - open.size());
    }
  }
  return tokens;
}

}  // namespace isofuse
