#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace isofuse::tools::server {

struct FormField {
  std::string name;
  std::string_view value;  // Within the body.
};

// Reads multipart/form-data. `type` is the Content-Type header. Throws Failure.
std::vector<FormField> ParseForm(std::string_view type, std::string_view body);

}  // namespace isofuse::tools::server
