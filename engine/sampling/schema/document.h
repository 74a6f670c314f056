#pragma once

#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "graph/status.h"

namespace isofuse::schema {

using Json = nlohmann::ordered_json;  // Properties are written in the schema's order.

// A schema's JSON: where each part lies, what references mean, and what is wrong where.
class Document {
 public:
  static absl::StatusOr<Document> Parse(std::string_view text);

  const Json& root() const { return *root_; }

  // Whether it declares a draft in which keywords beside "$ref" have no effect.
  bool is_old_draft() const { return is_old_draft_; }

  // The target of the "$ref" whose value is `reference`. Null, with a report, if there is none.
  const Json* Resolve(const Json& reference);

  void ReportInvalid(const Json& place, std::string_view problem);
  void ReportUnsupported(const Json& place, std::string_view problem);

  // One line with all that was reported.
  absl::Status status() const;

 private:
  struct Part {
    const Json* parent;
    const std::string* key;  // Null in an array.
    const Json* resource;    // The innermost schema around it that has an id of its own.
  };

  void Index(const Json& json, Part part);
  const Json* FindResource(std::string_view name) const;
  const Json* FindFragment(const Json& resource, const std::string& fragment) const;
  std::string PathOf(const Json& json) const;

  std::shared_ptr<const Json> root_;
  bool is_old_draft_ = false;
  std::unordered_map<const Json*, Part> parts_;
  std::map<std::string_view, const Json*> resources_;
  std::map<std::pair<const Json*, std::string_view>, const Json*> anchors_;
  std::set<const Json*> reported_;
  std::vector<std::string> problems_;
  bool is_invalid_ = false;
};

inline const std::string& TextOf(const Json& json) { return json.get_ref<const std::string&>(); }

}  // namespace isofuse::schema
