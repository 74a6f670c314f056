#include "engine/text/written_text.h"

#include <algorithm>

#include "models/text/utf8.h"

namespace isofuse {

void WrittenText::Append(const WrittenText& more) {
  for (const auto [begin, end] : more.markers) {
    markers.push_back({text.size() + begin, text.size() + end});
  }
  text += more.text;
}

void WrittenText::Truncate(size_t size) {
  text.resize(size);
  std::erase_if(markers, [&](const ByteRange& marker) { return marker.end > size; });
}

WrittenText SpellOut(std::span<const TokenId> tokens, const Tokenizer& tokenizer,
                     std::span<const TokenId> end_tokens) {
  WrittenText written;
  Utf8Stream characters;
  for (const TokenId token : tokens) {
    if (std::ranges::count(end_tokens, token) > 0) continue;
    const std::string_view bytes = tokenizer.Bytes(token);
    written.text += characters.Push(bytes);
    if (tokenizer.IsAdded(token)) {
      written.markers.push_back({written.text.size() - bytes.size(), written.text.size()});
    }
  }
  written.text += characters.Finish();
  return written;
}

}  // namespace isofuse
