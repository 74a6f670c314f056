#include <memory>
#include <system_error>
#include <utility>

#include "engine/base/errors.h"
#include "engine/base/internals.h"
#include "engine/load/load.h"
#include "engine/tasks/transcription/speech_model_impl.h"
#include "engine/tasks/transcription/transcription.h"
#include "engine/text/text_codec_impl.h"

namespace isofuse {
namespace {

constexpr int kLeastSpeechContext = 5;  // The longest prompt and one token.

absl::StatusOr<ModelFiles> OpenSpeechFiles(const std::filesystem::path& path) {
  // Open reports a path that cannot be examined.
  if (std::error_code error; !is_regular_file(path, error)) {
    ASSIGN_OR_RETURN(ModelFiles files, ModelFiles::Open(path));
    ASSIGN_OR_RETURN(const bool speech, files.IsSpeech());
    if (speech) return files;
  }
  return Invalid(path.string(),
                 ": is not a Whisper folder, such as openai/whisper-small's; a language model "
                 "takes Model::Load (run-model without 'transcribe')");
}

absl::StatusOr<SpeechVocabulary> ReadWords(const ModelFiles& files, const Blueprint& blueprint) {
  if (!blueprint.codec) {
    return Invalid("cannot transcribe without a tokenizer.json that can be used: ",
                   blueprint.codec.error().message());
  }
  return files.ReadSpeechVocabulary(Internals::Of(*blueprint.codec)->tokenizer,
                                    blueprint.info.vocabulary_size);
}

absl::StatusOr<SpeechModel> LoadSpeechModel(const std::filesystem::path& path,
                                            const LoadOptions& options) {
  ASSIGN_OR_RETURN(const ModelFiles files, OpenSpeechFiles(path));
  std::shared_ptr<SpeechModel::Impl> model;
  const auto keep = [&](Blueprint made) -> absl::StatusOr<const Blueprint*> {
    if (made.info.context < kLeastSpeechContext) {
      return Invalid("a speech model needs a context of at least ", kLeastSpeechContext, ", not ",
                     made.info.context);
    }
    ASSIGN_OR_RETURN(SpeechVocabulary words, ReadWords(files, made));
    model = OwnedByThisProcess(
        std::make_unique<SpeechModel::Impl>(std::move(made), options.on_log, std::move(words)));
    return &model->blueprint;
  };
  ASSIGN_OR_RETURN(Programs programs, LoadPrograms(files, options, {}, keep));
  model->scheduler.emplace(model->blueprint.plan, std::move(programs.model));
  return Internals::Wrap<SpeechModel>(std::move(model));
}

}  // namespace

SpeechModel::SpeechModel(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

Result<SpeechModel> SpeechModel::Load(const std::filesystem::path& path,
                                      const LoadOptions& options) {
  return Attempt([&] { return LoadSpeechModel(path, options); });
}

const ModelInfo& SpeechModel::info() const { return impl_->blueprint.info; }

const std::vector<std::string>& SpeechModel::languages() const { return impl_->words.languages; }

ModelStatistics SpeechModel::statistics() const { return impl_->scheduler->Statistics(); }

Result<Transcript> SpeechModel::Transcribe(std::span<const float> samples,
                                           const TranscribeOptions& options) const {
  return Attempt([&] { return TranscribeSamples(*impl_, samples, options); });
}

}  // namespace isofuse
