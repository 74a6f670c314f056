#include <memory>
#include <utility>

#include "engine/api/model_impl.h"
#include "engine/api/saving.h"
#include "engine/api/session_impl.h"
#include "engine/base/errors.h"
#include "engine/base/internals.h"
#include "engine/load/load.h"
#include "engine/load/memory.h"
#include "engine/tasks/generation/proposers.h"

namespace isofuse {

const Identity& Model::Impl::identity() {
  std::call_once(identified_, [&] { identity_ = Identify(blueprint); });
  return identity_;
}

absl::StatusOr<Model> LoadModel(const ModelFiles& files, const LoadOptions& options,
                                BackendHooks hooks) {
  ASSIGN_OR_RETURN(const bool speech, files.IsSpeech());
  if (speech) {
    return Invalid(files.path().string(),
                   ": is a speech model, which takes SpeechModel::Load (run-model transcribe)");
  }
  std::shared_ptr<Model::Impl> model;
  const auto keep = [&](Blueprint made) {
    model = OwnedByThisProcess(std::make_unique<Model::Impl>(std::move(made), options.on_log));
    model->shares_prefixes = options.share_prefixes;
    return &model->blueprint;
  };
  ASSIGN_OR_RETURN(Programs programs, LoadPrograms(files, options, std::move(hooks), keep));
  std::unique_ptr<Proposer> proposer = MakeProposer(model->blueprint, programs);
  model->scheduler.emplace(model->blueprint.plan, std::move(programs.model), std::move(proposer));
  return Internals::Wrap<Model>(std::move(model));
}

Result<Model> Model::Load(const std::filesystem::path& path, const LoadOptions& options) {
  return Attempt([&]() -> absl::StatusOr<Model> {
    ASSIGN_OR_RETURN(const ModelFiles files, ModelFiles::Open(path));
    return LoadModel(files, options);
  });
}

Result<Model> Model::LoadFromMemory(std::span<const std::byte> gguf, const LoadOptions& options) {
  return Attempt([&]() -> absl::StatusOr<Model> {
    ASSIGN_OR_RETURN(const ModelFiles files, ModelFiles::Borrow(gguf));
    return LoadModel(files, options);
  });
}

Result<MemoryEstimate> Model::Estimate(const std::filesystem::path& path,
                                       const LoadOptions& options) {
  return Attempt([&]() -> absl::StatusOr<MemoryEstimate> {
    ASSIGN_OR_RETURN(const ModelFiles files, ModelFiles::Open(path));
    ASSIGN_OR_RETURN(const Blueprint blueprint, MakeBlueprint(files, options));
    return MemoryOf(blueprint);
  });
}

Model::Model(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

const ModelInfo& Model::info() const { return impl_->info(); }

const Result<TextCodec>& Model::codec() const { return impl_->blueprint.codec; }

Result<Session> Model::StartSession(const SessionOptions& options) const {
  return Attempt([&]() -> absl::StatusOr<Session> {
    RETURN_IF_ERROR(impl_->CheckGenerates());
    return Internals::Wrap<Session>(
        std::make_shared<Session::Impl>(impl_, ScopeCalled(options.cache_scope)));
  });
}

Result<Session> Model::RestoreSession(const std::filesystem::path& path,
                                      const SessionOptions& options) const {
  return Attempt([&]() -> absl::StatusOr<Session> {
    RETURN_IF_ERROR(impl_->CheckGenerates());
    auto session = std::make_shared<Session::Impl>(impl_, ScopeCalled(options.cache_scope));
    RETURN_IF_ERROR(RestoreSnapshot(path, *session, nullptr));
    return Internals::Wrap<Session>(std::move(session));
  });
}

Result<std::string> Model::Fingerprint() const {
  return Attempt([&]() -> absl::StatusOr<std::string> {
    const Identity& identity = impl_->identity();
    return absl::StrCat(absl::Hex(identity.model, absl::kZeroPad16),
                        absl::Hex(identity.cache, absl::kZeroPad16));
  });
}

ModelStatistics Model::statistics() const { return impl_->scheduler->Statistics(); }

}  // namespace isofuse
