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
  if (!spelled) return absl::OkStatus();
  const Tokenizer& ours = Internals::Of(*model.codec)->tokenizer;
  const Tokenizer& theirs = Internals::Of(*draft.codec)->tokenizer;
  for (TokenId token = 0; token < std::min(ours.size(), theirs.size()); ++token) {
    if (ours.Bytes(token) == theirs.Bytes(token)) continue;
    return Invalid("has another vocabulary: its token ", token, " is \"",
                   absl::CHexEscape(std::string(theirs.Bytes(token))),
                   "\", where the model's is \"", absl::CHexEscape(std::string(ours.Bytes(token))),
                   "\"");
  }
  return absl::OkStatus();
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
  own.draft.clear();
  ASSIGN_OR_RETURN(Blueprint draft, MakeBlueprint(files, own, hooks));
  if (!draft.info.generates) return Invalid("does not generate text");
  RETURN_IF_ERROR(CheckSameVocabulary(model, draft));
  return draft;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Blueprint>> MakeDraftBlueprint(const Blueprint& model,
                                                              const LoadOptions& options,
                                                              const BackendHooks& hooks) {
  if (options.draft.empty() || options.draft == "off") return std::unique_ptr<Blueprint>();
  if (!model.info.generates || model.plan.graph.entries.size() > 1) {
    return Invalid("only a model that generates text from text takes a draft");
  }
  absl::StatusOr<Blueprint> draft = MakeFitting(model, options, hooks);
  if (draft.ok()) return std::make_unique<Blueprint>(*std::move(draft));

  const std::string cause(draft.status().message());
  const std::string name = options.draft.string();
  return absl::Status(
      draft.status().code(),
      absl::StrCat("the draft ", cause.starts_with(name) ? "" : name + ": ", cause));
}

}  // namespace isofuse
