// The replies that a request allows.
#pragma once

#include <list>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "engine/sampling/schema/language.h"
#include "engine/state/scope.h"
#include "graph/status.h"
#include "isofuse/generation.h"

namespace isofuse {

// Whether the content is held to a schema or a regex.
inline bool HasPattern(const GenerateOptions& options) {
  return !options.json_schema.empty() || !options.regex.empty();
}

// Both take options that have a reply format.
bool RestrictsReply(const GenerateOptions& options);
absl::StatusOr<schema::Language> ReplyLanguage(const GenerateOptions& options);

// The last few languages, for the lines of a batch and the turns of a chat. Like pages, they are
// found only within their scope. Threads may share it.
class LanguageCache {
 public:
  absl::StatusOr<schema::Language> Get(const GenerateOptions& options, const CacheScope& scope);

 private:
  std::mutex mutex_;
  std::list<std::pair<std::vector<std::string>, schema::Language>> recent_;  // The latest first.
};

}  // namespace isofuse
