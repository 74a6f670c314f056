#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <tuple>

#include "python/native/options.h"

namespace isofuse::python {

// A reply that any thread may read or cancel.
class SharedReply {
 public:
  // The text, content and reasoning that a token added.
  using Piece = std::tuple<std::string, std::string, std::string>;

  // `start` makes a Reply of `owner`'s session or chat and the options. Throws if that fails.
  template <typename T>
  static std::unique_ptr<SharedReply> Start(Guarded<T>& owner, const nb::dict& keywords,
                                            const auto& start) {
    GenerateOptions options = ToGenerateOptions(keywords);
    const std::stop_source stop;
    options.stop_token = stop.get_token();
    return owner.Call([&](T& held) {
      Reply reply = start(held, options);
      if (!reply.ok()) throw tools::Failure(reply.error());
      return std::make_unique<SharedReply>(Guarded<Reply>{std::move(reply), owner.mutex}, stop);
    });
  }

  SharedReply(Guarded<Reply> reply, std::stop_source stop)
      : reply_(std::move(reply)), stop_(std::move(stop)) {}
  ~SharedReply();

  // Nothing once the reply has ended.
  std::optional<Piece> Next();
  nb::dict Collect();
  void Cancel();

 private:
  Guarded<Reply> reply_;
  std::stop_source stop_;
  bool prefilled_ = false;
};

}  // namespace isofuse::python
