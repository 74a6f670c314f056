#include "absl/strings/str_join.h"
#include "tools/cli/commands.h"
#include "tools/cli/input.h"
#include "tools/cli/models.h"
#include "tools/common/console.h"
#include "tools/common/failure.h"
#include "tools/common/json.h"

namespace isofuse::tools::cli {

void RunTokenize(const Arguments& arguments) {
  const Prompt prompt = ReadPrompt(arguments.input);
  const ChatFormat format = ReadChatFormat(arguments.chat);
  const TextCodec codec = Must(TextCodec::Load(LocateTokenizer(arguments)));
  ChatPrompt encoded =
      Encode(prompt, codec, format, {.continue_final_message = arguments.chat.continues});
  const bool decodes = arguments.input.token_ids.has_value();
  if (decodes) encoded.text = codec.Decode(encoded.tokens);
  if (arguments.json) {
    Print(Json::Object({{"text", encoded.text}, {"tokens", Json::Array(encoded.tokens)}}).Line());
  } else {
    Print((decodes ? encoded.text : absl::StrJoin(encoded.tokens, ",")) + "\n");
  }
}

}  // namespace isofuse::tools::cli
