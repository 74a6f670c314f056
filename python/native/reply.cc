#include "python/native/reply.h"

#include "python/native/results.h"

namespace isofuse::python {
namespace {

std::optional<SharedReply::Piece> ReadPiece(Reply& reply) {
  const bool has_token = reply.Next();
  if (!reply.ok()) throw tools::Failure(reply.error());
  SharedReply::Piece piece(reply.piece(), reply.content_piece(), reply.reasoning_piece());
  if (!has_token && piece == SharedReply::Piece()) return std::nullopt;
  return piece;
}

}  // namespace

SharedReply::~SharedReply() {
  // Once it has ended, its session may be at other work, which is not worth waiting for.
  const Reply& reply = reply_.value;
  if (reply.ok() && reply.completion().finish_reason == FinishReason::kUnfinished) Cancel();
}

std::optional<SharedReply::Piece> SharedReply::Next() {
  // A later token takes one step, which Ctrl-C would have to wait for anyway.
  if (std::exchange(prefilled_, true)) return reply_.Call(ReadPiece);
  return LongCall(nb::none(), stop_).Run([&] { return reply_.Locked(ReadPiece); });
}

nb::dict SharedReply::Collect() {
  const auto collect = [&] { return reply_.Locked(std::mem_fn(&Reply::Collect)); };
  return Fields(Must(LongCall(nb::none(), stop_).Run(collect)));
}

void SharedReply::Cancel() {
  stop_.request_stop();  // Makes a reader give up the mutex.
  reply_.Call(std::mem_fn(&Reply::Cancel));
}

void BindReply(nb::module_& module) {
  nb::class_<SharedReply>(module, "Reply")
      .def("next", &SharedReply::Next)
      .def("collect", &SharedReply::Collect)
      .def("cancel", &SharedReply::Cancel);
}

}  // namespace isofuse::python
