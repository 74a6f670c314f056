#include "engine/sampling/schema/document.h"

#include <charconv>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "models/files/errors.h"
#include "models/files/json_tree.h"

namespace isofuse::schema {
namespace {

constexpr size_t kMaxSchemaBytes = size_t{1} << 20;
constexpr int kMaxSchemaDepth = 64;
constexpr int kMaxSchemaValues = 20'000;
constexpr size_t kMaxListedProblems = 200;
constexpr size_t kMaxShownKeyBytes = 100;

absl::Status OverLimit(size_t limit, const char* what) {
  return absl::InvalidArgumentError(absl::StrCat("the JSON Schema has over ", limit, what));
}

std::string PercentDecoded(std::string_view text) {
  std::string decoded;
  while (!text.empty()) {
    uint8_t byte = 0;
    const bool is_coded =
        text.size() >= 3 && text[0] == '%' &&
        std::from_chars(&text[1], text.data() + 3, byte, 16).ptr == text.data() + 3;
    decoded += is_coded ? static_cast<char>(byte) : text[0];
    text.remove_prefix(is_coded ? 3 : 1);
  }
  return decoded;
}

const Json* Child(const Json& json, const std::string& step) {
  if (json.is_object()) {
    const auto member = json.find(absl::StrReplaceAll(step, {{"~1", "/"}, {"~0", "~"}}));
    return member != json.end() ? &*member : nullptr;
  }
  size_t index = json.size();
  const char* end = step.data() + step.size();
  const bool is_index = std::from_chars(step.data(), end, index).ptr == end && index < json.size();
  return json.is_array() && is_index ? &json[index] : nullptr;
}

}  // namespace

absl::StatusOr<Document> Document::Parse(std::string_view text) {
  if (text.size() > kMaxSchemaBytes) return OverLimit(kMaxSchemaBytes, " bytes");
  struct Refusal {
    absl::Status status;
  };
  Document document;
  try {
    int values = 0;
    document.root_ = ParseJsonTree<Json>(text, [&](int depth) {
      if (depth > kMaxSchemaDepth) throw Refusal{OverLimit(kMaxSchemaDepth, " levels")};
      if (++values > kMaxSchemaValues) throw Refusal{OverLimit(kMaxSchemaValues, " values")};
    });
  } catch (const Json::parse_error& error) {
    return absl::InvalidArgumentError(
        absl::StrCat("the JSON Schema is not valid JSON at offset ", error.byte - 1));
  } catch (const Json::out_of_range&) {
    return absl::InvalidArgumentError("the JSON Schema has a number that is out of range");
  } catch (const Refusal& refusal) {
    return refusal.status;
  }
  const Json& root = document.root();
  const Json& draft = MemberOf(root, "$schema");
  document.is_old_draft_ = draft.is_string() && TextOf(draft).find("/draft-0") != std::string::npos;
  document.Index(root, {nullptr, nullptr, &root});
  return document;
}

void Document::Index(const Json& json, Part part) {
  for (const char* keyword : {"$id", "id", "$anchor"}) {
    const Json& id = MemberOf(json, keyword);
    if (!id.is_string() || (keyword[0] != '$' && !is_old_draft_)) continue;
    const std::string_view text = TextOf(id);
    if (keyword == std::string_view("$anchor") || text.starts_with('#')) {
      anchors_.emplace(std::pair(part.resource, text.substr(text.find('#') + 1)), &json);
    } else {
      resources_.emplace(text.substr(0, text.find('#')), &json);
      part.resource = &json;
    }
  }
  parts_.emplace(&json, part);
  if (!json.is_structured()) return;
  for (auto child = json.begin(); child != json.end(); ++child) {
    Index(*child, {&json, json.is_object() ? &child.key() : nullptr, part.resource});
  }
}

// `name` may be relative to the id that it stands under.
const Json* Document::FindResource(std::string_view name) const {
  if (const auto exact = resources_.find(name); exact != resources_.end()) return exact->second;
  const std::string last = std::string(name.starts_with('/') ? "" : "/").append(name);
  const auto ends_so = [&](const auto& resource) { return resource.first.ends_with(last); };
  if (std::ranges::count_if(resources_, ends_so) != 1) return nullptr;
  return std::ranges::find_if(resources_, ends_so)->second;
}

const Json* Document::FindFragment(const Json& resource, const std::string& fragment) const {
  if (fragment.empty()) return &resource;
  if (fragment[0] != '/') {
    const auto anchor = anchors_.find({&resource, fragment});
    return anchor != anchors_.end() ? anchor->second : nullptr;
  }
  const Json* json = &resource;
  for (const absl::string_view step : absl::StrSplit(fragment.substr(1), '/')) {
    if (json != nullptr) json = Child(*json, std::string(step));
  }
  return json;
}

const Json* Document::Resolve(const Json& reference) {
  const std::string_view text = TextOf(reference);
  const std::string_view name = text.substr(0, text.find('#'));
  const Json* resource = name.empty() ? parts_.at(&reference).resource : FindResource(name);
  if (resource == nullptr) {
    ReportUnsupported(reference, "a reference to another document is not supported");
    return nullptr;
  }
  const std::string fragment = PercentDecoded(text.substr(std::min(name.size() + 1, text.size())));
  const Json* target = FindFragment(*resource, fragment);
  // Generators give ids to inner schemas, and still mean the whole document by "#".
  if (target == nullptr && name.empty()) target = FindFragment(root(), fragment);
  if (target == nullptr) ReportInvalid(reference, absl::StrCat("there is no ", Quoted(text)));
  return target;
}

std::string Document::PathOf(const Json& json) const {
  const Part& part = parts_.at(&json);
  if (part.parent == nullptr) return "#";
  if (part.key == nullptr)
    return absl::StrCat(PathOf(*part.parent), "/", &json - &part.parent->front());
  const bool is_short = part.key->size() <= kMaxShownKeyBytes;
  return absl::StrCat(PathOf(*part.parent), "/",
                      is_short ? absl::Utf8SafeCEscape(*part.key) : "...");
}

void Document::ReportInvalid(const Json& place, std::string_view problem) {
  is_invalid_ = true;
  ReportUnsupported(place, problem);
}

void Document::ReportUnsupported(const Json& place, std::string_view problem) {
  if (!reported_.insert(&place).second || problems_.size() == kMaxListedProblems) return;
  problems_.push_back(absl::StrCat("at ", PathOf(place), ": ", std::string(problem)));
}

absl::Status Document::status() const {
  if (problems_.empty()) return absl::OkStatus();
  std::string message = absl::StrCat("JSON Schema ", absl::StrJoin(problems_, "; "));
  if (const size_t more = reported_.size() - problems_.size())
    absl::StrAppend(&message, "; and at ", more, " more places");
  return is_invalid_ ? absl::InvalidArgumentError(message) : absl::UnimplementedError(message);
}

}  // namespace isofuse::schema
