#include "engine/text/prompt_template.h"

#include <string>
#include <utility>

namespace isofuse {
namespace {

// The source, and what it renders for each role, since a marker may be put together from parts.
std::string SampleText(const ChatTemplate& jinja) {
  const std::vector<std::vector<ChatMessage>> conversations = {
      {{"user", "."}, {"assistant", "."}, {"user", "."}},
      {{"system", "."}, {"user", "."}, {"assistant", "."}, {"tool", "."}}};
  std::string text = jinja.source();
  for (const std::vector<ChatMessage>& messages : conversations) {
    const absl::StatusOr<RenderedChat> rendered = jinja.Render(messages, {});
    if (rendered.ok()) text += rendered->text;
  }
  return text;
}

}  // namespace

absl::StatusOr<PromptTemplate> PromptTemplate::Make(std::string_view source,
                                                    const Tokenizer& tokenizer) {
  ASSIGN_OR_RETURN(ChatTemplate jinja, ChatTemplate::Parse(source));
  std::string text = SampleText(jinja);
  for (const std::optional<TokenId> token : {tokenizer.bos(), tokenizer.eos()}) {
    if (token) text += tokenizer.Bytes(*token);
  }
  std::vector<TokenId> markers = tokenizer.AddedIn(text);
  std::erase_if(markers, [&](TokenId token) {
    return tokenizer.Bytes(token).find_first_not_of(" \t\r\n") == std::string_view::npos;
  });
  return PromptTemplate{std::move(jinja), std::move(markers)};
}

}  // namespace isofuse
