#pragma once

#include <cstddef>
#include <iterator>
#include <memory>
#include <string_view>

#include "isofuse/generation.h"
#include "isofuse/result.h"

namespace isofuse {

// Generation in progress. Read it as text:
//
//   for (std::string_view piece : reply) std::cout << piece;
//   if (!reply.ok()) return Fail(reply.error().message());
//
// or token by token:
//
//   while (reply.Next()) Use(reply.completion().tokens.back(), reply.piece());
//
// Its session gains exactly the tokens that were read, or none if it fails, and refuses other work
// until the reply has ended. Destroying a reply cancels it. Use it on one thread at a time,
// together with its session.
class [[nodiscard]] ISOFUSE_API Reply {
 public:
  class ISOFUSE_PRIVATE Impl;
  class Iterator;

  Reply(Reply&&) noexcept;
  Reply& operator=(Reply&&) noexcept;
  ~Reply();

  // Waits for one more token. False once generation has ended.
  bool Next();

  // The text that the last call of Next added. It may be empty. Valid until the next call.
  std::string_view piece() const;

  // Likewise for the content and the reasoning, which lag behind while a marker may be forming.
  std::string_view content_piece() const;
  std::string_view reasoning_piece() const;

  // Reads to the end and gives the whole.
  Result<Completion> Collect();

  // Ends generation, unless it has ended. From another thread, use GenerateOptions::stop_token.
  void Cancel();

  // All that has been read so far.
  const Completion& completion() const;

  // False if generation could not start or has failed. Cancelling is no failure.
  bool ok() const;

  // The failure of a reply that is not ok.
  const Error& error() const;

  // The pieces of text, each whole UTF-8 and not empty. Leaving the loop cancels the reply.
  Iterator begin();
  std::default_sentinel_t end() const { return {}; }

 private:
  friend struct Internals;
  explicit Reply(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

// An input iterator over a reply's text, which cancels the reply when it is destroyed.
class Reply::Iterator {
 public:
  using value_type = std::string_view;
  using difference_type = std::ptrdiff_t;

  std::string_view operator*() const { return reply_->piece(); }
  Iterator& operator++();
  void operator++(int) { ++*this; }
  bool operator==(std::default_sentinel_t /*end*/) const { return reply_->piece().empty(); }

 private:
  friend class Reply;
  struct Canceller {
    void operator()(Reply* reply) const { reply->Cancel(); }
  };

  explicit Iterator(Reply* reply) : reply_(reply) {}

  std::unique_ptr<Reply, Canceller> reply_;
};

}  // namespace isofuse
