#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/errors.h"
#include "engine/internals.h"
#include "engine/model_impl.h"
#include "engine/session_impl.h"
#include "engine/snapshot/snapshot.h"
#include "graph/arithmetic.h"

namespace isofuse {
namespace {

std::string Megabytes(size_t bytes) { return absl::StrCat(CeilDiv(bytes, 1'000'000), " MB"); }

absl::Status CheckFitsDevice(const ModelInfo& info) {
  const size_t cache_bytes = info.kv_bytes_per_position * info.cache_tokens;
  const size_t needed = info.weight_bytes + cache_bytes + info.working_bytes;
  if (needed <= info.device.memory_bytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("the model needs ", Megabytes(needed), " (", Megabytes(cache_bytes),
                   " for a cache of ", info.cache_tokens, " tokens), but ", info.device.name,
                   " has ", Megabytes(info.device.memory_bytes)));
}

}  // namespace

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

Model::Model(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

Result<Model> Model::Load(const std::filesystem::path& path, const LoadOptions& options) {
  return Attempt([&]() -> absl::StatusOr<Model> {
    ASSIGN_OR_RETURN(Blueprint blueprint, MakeBlueprint(path, options));
    RETURN_IF_ERROR(CheckFitsDevice(blueprint.info));
    auto impl = std::make_shared<Impl>(std::move(blueprint));
    const Plan& plan = impl->blueprint.plan;
    ASSIGN_OR_RETURN(std::unique_ptr<Program> program, impl->blueprint.backend->Compile(plan));
    impl->scheduler.emplace(plan, std::move(program), options.share_prefixes);
    return Model(std::move(impl));
  });
}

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
