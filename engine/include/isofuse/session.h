#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "isofuse/generation.h"
#include "isofuse/reply.h"
#include "isofuse/result.h"

namespace isofuse {

// How a session starts.
struct SessionOptions {
  // Sessions that name the same scope use the cache that each other has filled for the same first
  // tokens. They can also tell, by the time that a prompt takes, whether another has sent it.
  // Empty: only the session's own forks do.
  std::string cache_scope = {};
};

// What Session::Score reports.
struct ScoreOptions {
  // How many of the likeliest tokens to report beside each scored one.
  int top_logprobs = 0;
  // If set, gets the logits that follow each of the tokens, in order, on the calling thread.
  std::function<void(std::span<const float> logits)> on_logits = {};
  // Ends scoring within one step, with ErrorCode::kCancelled.
  std::stop_token stop_token = {};
};

// A sequence of tokens and its share of the model's KV cache. Every result depends on the tokens
// alone: not on how they got there, nor on what other sessions do.
//
// One thread at a time may use a session. Sessions on different threads run in shared steps. A call
// that fails leaves the tokens as they were.
class ISOFUSE_API Session {
 public:
  struct ISOFUSE_PRIVATE Impl;

  Session(Session&&) noexcept = default;
  Session& operator=(Session&&) noexcept = default;
  ~Session() = default;

  // Everything appended, scored or generated so far. Valid until the session next changes.
  std::span<const TokenId> tokens() const;

  // Adds tokens; the model runs on them when a result is needed. Passing the context is an error.
  Result<void> Append(std::span<const TokenId> tokens);

  // Replaces all tokens, keeping the cache up to the first that differs.
  Result<void> Assign(std::span<const TokenId> tokens);

  // Keeps the first `length` tokens.
  Result<void> Rewind(int length);

  // Runs the model on the tokens now, so that later calls start at once.
  Result<void> Prefill(std::stop_token stop_token = {});

  // The logits that follow the last token: one for each of ModelInfo::vocabulary_size.
  Result<std::vector<float>> Logits(std::stop_token stop_token = {});

  // Appends `tokens` and reports how likely each was, with the bits that generating it reports.
  // The first token of an empty session follows nothing and is left out.
  Result<std::vector<ScoredToken>> Score(std::span<const TokenId> tokens,
                                         const ScoreOptions& options = {});

  // Starts generating after the last token. Replies that are open together share steps, even if
  // one thread reads them all.
  Reply Generate(const GenerateOptions& options = {});

  // An independent session with the same tokens, which shares their cache.
  Result<Session> Fork() const;

  // Writes a snapshot for Model::RestoreSession. An earlier file is replaced whole or not at all.
  Result<void> Save(const std::filesystem::path& path) const;

 private:
  friend struct Internals;
  explicit Session(std::shared_ptr<Impl> impl);

  std::shared_ptr<Impl> impl_;
};

}  // namespace isofuse
