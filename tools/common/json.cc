#include "tools/common/json.h"

#include <nlohmann/json.hpp>

namespace isofuse::tools {

Json::Json(double value) : text_(nlohmann::json(value).dump()) {}

Json::Json(const std::string& value)
    : text_(nlohmann::json(value).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)) {}

Json Json::Object(const Fields& fields) {
  std::string inside;
  for (const auto& [name, value] : fields) {
    if (!inside.empty()) inside += ", ";
    inside += Json(name).text_ + ": " + value.text_;
  }
  return Verbatim("{" + inside + "}");
}

Json Json::Verbatim(std::string text) {
  Json json(nullptr);
  json.text_ = std::move(text);
  return json;
}

}  // namespace isofuse::tools
