#pragma once

#include <string>
#include <vector>

#include "isofuse/isofuse.h"
#include "tests/models/fixtures.h"

namespace isofuse::testing {

// A folder with a tiny model whose tokens are single bytes and the markers given here. It begins
// with ChatML's template, and <|im_end|> ends a reply.
class ScriptedModel : public Scratch {
 public:
  explicit ScriptedModel(const std::vector<std::string>& special = {},
                         const std::vector<std::string>& not_special = {});

  TextCodec codec() const;
  TokenId Id(const std::string& marker) const;

  // Loads it, with a bias that makes it write the tokens of these texts and end, if it may.
  Model Writing(const std::vector<std::string>& texts, int context = 1024) const;
};

}  // namespace isofuse::testing
