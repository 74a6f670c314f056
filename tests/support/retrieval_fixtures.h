// The tiny embedders and rerankers, and what sentence-transformers makes of them.
#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "tests/support/paths.h"

namespace isofuse::testing {

inline std::filesystem::path RetrievalModel(const std::string& name) {
  return Fixtures() / "retrieval" / name;
}

inline const nlohmann::json& Retrieved() {
  static const nlohmann::json kExpected =
      nlohmann::json::parse(ReadBytes(RetrievalModel("expected.json")));
  return kExpected;
}

// With accents, Chinese, emoji and odd white space.
inline std::vector<std::string> ShortTexts() { return Retrieved()["texts"]; }

// More tokens than any of the models takes.
inline std::string LongText() { return Retrieved()["long"]; }

inline std::string SampleQuery() { return Retrieved()["query"]; }

}  // namespace isofuse::testing
