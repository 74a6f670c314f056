#include "engine/tasks/retrieval/plain_text.h"

#include <array>
#include <string>

#include "engine/base/errors.h"
#include "engine/base/internals.h"
#include "models/text/normalizer.h"
#include "models/text/utf8.h"

namespace isofuse {
namespace {

// A cut changes the tokens of the word that it goes through. This keeps that far from those wanted.
constexpr size_t kSpareTokens = 1024;
constexpr size_t kAmpleBytesPerToken = 16;

absl::StatusOr<std::vector<TokenId>> EncodeLiterally(const Tokenizer& tokenizer,
                                                     std::string_view text) {
  const std::array all = {ByteRange{0, text.size()}};
  return tokenizer.Encode(text, {.add_special_tokens = false, .literal_ranges = all});
}

}  // namespace

absl::StatusOr<const TextCodec::Impl*> CodecOf(const Blueprint& blueprint) {
  if (!blueprint.codec) return absl::UnimplementedError(blueprint.codec.error().message());
  return Internals::Of(*blueprint.codec).get();
}

absl::StatusOr<std::string_view> EnoughOf(std::string_view text, size_t tokens,
                                          const Tokenizer& tokenizer) {
  if (text.size() > kMaxEncodedBytes)
    return Invalid("it has ", text.size(), " bytes; the limit is ", kMaxEncodedBytes);
  tokens += kSpareTokens;
  for (size_t size = tokens * kAmpleBytesPerToken; 2 * size < text.size(); size *= 4) {
    size_t cut = size;
    while (cut < text.size() && IsContinuation(text[cut])) ++cut;
    ASSIGN_OR_RETURN(const auto found, EncodeLiterally(tokenizer, text.substr(0, cut)));
    if (found.size() > tokens) return text.substr(0, cut);
  }
  return text;
}

absl::StatusOr<std::vector<TokenId>> PlainTokens(const Tokenizer& tokenizer, bool lowers,
                                                 std::string_view prompt, std::string_view text,
                                                 size_t wanted) {
  ASSIGN_OR_RETURN(text, EnoughOf(text, wanted, tokenizer));
  RETURN_IF_ERROR(ValidateUtf8(text));
  ASSIGN_OR_RETURN(const std::string_view start, EnoughOf(prompt, wanted, tokenizer));
  if (!ValidateUtf8(start).ok()) return Invalid("the prompt is not valid UTF-8");
  const std::string both = std::string(start).append(text);
  return EncodeLiterally(tokenizer, lowers ? Normalize({.lowers = true}, both) : both);
}

absl::StatusOr<size_t> RoomBeside(size_t fixed, const Blueprint& blueprint) {
  const size_t context = blueprint.retrieval_context;
  if (context > fixed) return context - fixed;
  return Invalid("a context of ", context, " leaves no room for text beside the ", fixed,
                 " tokens that the model puts around it");
}

absl::Status TooLongFor(const Blueprint& blueprint) {
  return absl::OutOfRangeError(absl::StrCat("it has more than the ", blueprint.retrieval_context,
                                            " tokens that the context holds; shorten it, or set "
                                            "truncate (--truncate)"));
}

}  // namespace isofuse
