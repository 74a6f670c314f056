#pragma once

#include <string>
#include <utility>
#include <vector>

#include "models/text/stop_matcher.h"
#include "models/text/tokenizer.h"
#include "models/text/utf8.h"

namespace isofuse {

// Turns generated tokens into the text to deliver: whole UTF-8 that ends before any stop text. A
// piece may be empty.
class TextStream {
 public:
  // The stop texts are valid UTF-8.
  TextStream(Tokenizer tokenizer, std::vector<std::string> stops)
      : tokenizer_(std::move(tokenizer)), stops_(std::move(stops)) {}

  std::string Push(TokenId token) { return stops_.Push(characters_.Push(tokenizer_.Bytes(token))); }

  // For a token that an earlier reply has delivered: gives its text without looking for stop texts.
  std::string Skip(TokenId token) { return characters_.Push(tokenizer_.Bytes(token)); }

  // The rest, once generation has ended.
  std::string Finish() {
    const std::string text = stops_.Push(characters_.Finish());
    return text + stops_.Finish();
  }

  bool stopped() const { return stops_.stopped(); }

 private:
  Tokenizer tokenizer_;
  Utf8Stream characters_;
  StopMatcher stops_;
};

}  // namespace isofuse
