#include "engine/load/draft.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "absl/strings/escaping.h"
#include "engine/base/errors.h"
#include "engine/base/internals.h"
#include "engine/text/text_codec_impl.h"

namespace isofuse {
namespace {

// The sizes of one family round the same vocabulary up to different numbers of rows.
constexpr int kMostPadding = 256;

absl::Status CheckSameVocabulary(const Blueprint& model, const Blueprint& draft) {
  const bool spelled = model.codec && draft.codec;
  const int size = model.info.vocabulary_size;
  const int draft_size = draft.info.vocabulary_size;
  if (std::abs(size - draft_size) > (spelled ? kMostPadding : 0)) {
    return Invalid("has another vocabulary: ", draft_size, " tokens, where the model has ", size);
  }
  return CheckSameSpelling(model.codec, draft.codec);
}

absl::StatusOr<Blueprint> MakeFitting(const Blueprint& model, const LoadOptions& options,
                                      const BackendHooks& hooks) {
  ASSIGN_OR_RETURN(const ModelFiles files, ModelFiles::Open(options.draft));
  ASSIGN_OR_RETURN(const bool speech, files.IsSpeech());
  if (speech) return Invalid("is a speech model");
  ASSIGN_OR_RETURN(const ModelDescription description, files.Describe({}));

  LoadOptions own = options;
  own.backend = model.info.device.backend;
  own.context = std::min(model.info.context, description.max_context);
  own.cache_tokens = model.info.cache_tokens;
  own.long_rope = false;
  own.device_memory = 0;  // The two are placed together.
  own.lora.clear();
  own.draft = kNoDraft;
  ASSIGN_OR_RETURN(Blueprint draft, MakeBlueprint(files, own, hooks));
  if (!draft.info.generates) return Invalid("does not generate text");
  RETURN_IF_ERROR(CheckSameVocabulary(model, draft));
  return draft;
}

}  // namespace

absl::Status CheckTakesDraft(const Blueprint& model) {
  if (model.info.generates && model.unfused.entries.size() == 1) return absl::OkStatus();
  return Invalid("only a model that generates text from text takes a draft");
}

absl::Status CheckSameSpelling(const Result<TextCodec>& model, const Result<TextCodec>& draft) {
  if (!model || !draft) return absl::OkStatus();
  const Tokenizer& ours = Internals::Of(*model)->tokenizer;
  const Tokenizer& theirs = Internals::Of(*draft)->tokenizer;
  for (TokenId token = 0; token < std::min(ours.size(), theirs.size()); ++token) {
    if (ours.Bytes(token) == theirs.Bytes(token)) continue;
    return Invalid("has another vocabulary: its token ", token, " is \"",
                   absl::CHexEscape(std::string(theirs.Bytes(token))),
                   "\", where the model's is \"", absl::CHexEscape(std::string(ours.Bytes(token))),
                   "\"");
  }
  return absl::OkStatus();
}

absl::Status NamingDraft(const std::filesystem::path& draft, const absl::Status& status) {
  if (status.ok()) return status;
  const std::string cause(status.message());
  const std::string name = draft.string();
  return {status.code(),
          absl::StrCat("the draft ", cause.starts_with(name) ? "" : name + ": ", cause)};
}

absl::StatusOr<std::unique_ptr<Blueprint>> MakeDraftBlueprint(const Blueprint& model,
                                                              const LoadOptions& options,
                                                              const BackendHooks& hooks) {
  if (options.draft.empty() || options.draft == kNoDraft || model.plan.graph.heads)
    return std::unique_ptr<Blueprint>();
  RETURN_IF_ERROR(CheckTakesDraft(model));
  absl::StatusOr<Blueprint> draft = MakeFitting(model, options, hooks);
  if (!draft.ok()) return NamingDraft(options.draft, draft.status());
  return std::make_unique<Blueprint>(*std::move(draft));
}

}  // namespace isofuse
