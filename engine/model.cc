#include <memory>
#include <utility>

#include "engine/errors.h"
#include "engine/internals.h"
#include "engine/model_impl.h"
#include "engine/session_impl.h"
#include "engine/snapshot/snapshot.h"
#include "engine/text_codec_impl.h"

namespace isofuse {

const TextCodec::Impl* Model::Impl::codec() const {
  return blueprint.codec ? Internals::Of(*blueprint.codec).get() : nullptr;
}

absl::Status Model::Impl::CheckToken(TokenId token) const {
  if (token >= 0 && token < info().vocabulary_size) return absl::OkStatus();
  return Invalid("token id ", token, " is outside the model's ", info().vocabulary_size, " tokens");
}

const Identity& Model::Impl::identity() {
  std::call_once(identified_, [&] { identity_ = Identify(blueprint); });
  return identity_;
}

const schema::SortedVocabulary& Model::Impl::sorted_vocabulary() {
  std::call_once(sorted_, [&] {
    sorted_vocabulary_.emplace(codec()->tokenizer, info().vocabulary_size, info().end_tokens);
  });
  return *sorted_vocabulary_;
}

Model::Model(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

const ModelInfo& Model::info() const { return impl_->info(); }

const Result<TextCodec>& Model::codec() const { return impl_->blueprint.codec; }

Result<Session> Model::StartSession() const {
  return Attempt([&]() -> absl::StatusOr<Session> {
    return Internals::Wrap<Session>(std::make_shared<Session::Impl>(impl_));
  });
}

Result<Session> Model::RestoreSession(const std::filesystem::path& path) const {
  return Attempt([&]() -> absl::StatusOr<Session> {
    auto session = std::make_shared<Session::Impl>(impl_);
    RETURN_IF_ERROR(RestoreSnapshot(path, *session, nullptr));
    return Internals::Wrap<Session>(std::move(session));
  });
}

ModelStatistics Model::statistics() const { return impl_->scheduler->Statistics(); }

}  // namespace isofuse
