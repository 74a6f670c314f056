// The tokens of a caller's text, in which a marker's spelling is only text.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "engine/load/blueprint.h"
#include "engine/text/text_codec_impl.h"
#include "graph/status.h"

namespace isofuse {

absl::StatusOr<const TextCodec::Impl*> CodecOf(const Blueprint& blueprint);

// All of `text`, or a start of it that has well over `tokens` tokens. Finding that takes time by
// `tokens`, however long the text is.
absl::StatusOr<std::string_view> EnoughOf(std::string_view text, size_t tokens,
                                          const Tokenizer& tokenizer);

// The tokens of `prompt` and `text` as one text, with nothing around them. If there are more than
// `wanted`, some of the rest may be left out.
absl::StatusOr<std::vector<TokenId>> PlainTokens(const Tokenizer& tokenizer, bool lowers,
                                                 std::string_view prompt, std::string_view text,
                                                 size_t wanted);

// The tokens that the context holds beside `fixed` others. It is an error if there are none.
absl::StatusOr<size_t> RoomBeside(size_t fixed, const Blueprint& blueprint);

// For what has more tokens than the context holds.
absl::Status TooLongFor(const Blueprint& blueprint);

}  // namespace isofuse
