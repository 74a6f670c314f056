#include "tools/server/form.h"

#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "tools/common/failure.h"

namespace isofuse::tools::server {
namespace {

constexpr size_t kMaxFields = 64;
constexpr size_t kMaxPartHeaderBytes = 4096;

// The value of `name=` in a header such as `form-data; name="file"`.
std::string Parameter(absl::string_view header, absl::string_view name) {
  for (absl::string_view part : absl::StrSplit(header, ';')) {
    part = absl::StripAsciiWhitespace(part);
    if (!absl::StartsWithIgnoreCase(part, name)) continue;
    return std::string(absl::StripSuffix(absl::StripPrefix(part.substr(name.size()), "\""), "\""));
  }
  return "";
}

// Removes and gives what comes before `mark`, and removes that too.
std::string_view TakeUpTo(std::string_view& text, std::string_view mark) {
  // Unlike find, this takes linear time.
  const void* found = memmem(text.data(), text.size(), mark.data(), mark.size());
  if (found == nullptr) throw Failure("the form is malformed, or ends early");
  const std::string_view before(text.data(), static_cast<const char*>(found));
  text.remove_prefix(before.size() + mark.size());
  return before;
}

std::string FieldName(std::string_view headers) {
  if (headers.size() > kMaxPartHeaderBytes) throw Failure("a field's headers are too long");
  for (const absl::string_view line : absl::StrSplit(std::string(headers), "\r\n")) {
    if (absl::StartsWithIgnoreCase(line, "Content-Disposition:")) return Parameter(line, "name=");
  }
  throw Failure("a field of the form has no name");
}

}  // namespace

std::vector<FormField> ParseForm(std::string_view type, std::string_view body) {
  const std::string header(type);
  const std::string boundary = Parameter(header, "boundary=");
  if (!absl::StartsWithIgnoreCase(header, "multipart/form-data") || boundary.empty()) {
    throw Failure("expected a Content-Type of multipart/form-data, with a boundary");
  }
  std::vector<FormField> fields;
  for (TakeUpTo(body, "--" + boundary); !body.starts_with("--");) {
    if (fields.size() == kMaxFields) throw Failure("the form has too many fields");
    std::string name = FieldName(TakeUpTo(body, "\r\n\r\n"));
    fields.push_back({std::move(name), TakeUpTo(body, "\r\n--" + boundary)});
  }
  return fields;
}

}  // namespace isofuse::tools::server
