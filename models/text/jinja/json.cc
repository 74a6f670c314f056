#include "models/text/jinja/json.h"

#include <limits>
#include <nlohmann/json.hpp>

#include "models/text/jinja/error.h"

namespace isofuse::jinja {
namespace {

// Builds values from the parser's events. The library's ordered objects take quadratic time.
class ValueBuilder final : public nlohmann::json::json_sax_t {
 public:
  Result Finish() && {
    RETURN_IF_ERROR(status_);
    return std::move(open_.front().front());
  }

  bool null() override { return Add(Value(nullptr)); }
  bool boolean(bool value) override { return Add(Value(value)); }
  bool number_integer(int64_t value) override { return Add(Value(value)); }

  bool number_unsigned(uint64_t value) override {
    if (value > std::numeric_limits<int64_t>::max()) return RefuseInteger();
    return Add(Value(static_cast<int64_t>(value)));
  }

  bool number_float(double value, const std::string& digits) override {
    if (digits.find_first_not_of("-0123456789") == std::string::npos) return RefuseInteger();
    return Add(Value(value));
  }

  bool string(std::string& value) override { return Add(Value(Text(value, /*from_caller=*/true))); }
  bool key(std::string& value) override { return string(value); }
  bool binary(binary_t& /*value*/) override { return false; }  // JSON text has none
  bool start_object(size_t size) override { return start_array(size); }

  bool start_array(size_t /*size*/) override {
    if (open_.size() > kMaxNesting) return Check(Error("nested deeper than %d", kMaxNesting));
    open_.emplace_back();
    return true;
  }

  bool end_array() override { return Add(Value(List{Close()})); }

  bool end_object() override {
    const std::vector<Value> parts = Close();
    Dict dict;
    for (size_t i = 0; i < parts.size(); i += 2) Check(dict.Set(parts[i], parts[i + 1]));
    return Add(Value(std::move(dict)));
  }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return Check(Error("not valid JSON at byte %d", position - 1));
  }

 private:
  bool Check(const absl::Status& status) {
    status_.Update(status);
    return status_.ok();
  }

  bool RefuseInteger() { return Check(Error("an integer does not fit in 64 bits")); }

  bool Add(Value value) {
    open_.back().push_back(std::move(value));
    return status_.ok();
  }

  std::vector<Value> Close() {
    std::vector<Value> parts = std::move(open_.back());
    open_.pop_back();
    return parts;
  }

  absl::Status status_;
  // The document, then each unfinished array or object. An object's keys and values alternate.
  std::vector<std::vector<Value>> open_{1};
};

}  // namespace

Result ParseJson(std::string_view json) {
  if (json.size() > kMaxTextBytes) return Error("longer than %d bytes", kMaxTextBytes);
  ValueBuilder builder;
  nlohmann::json::sax_parse(json, &builder);
  return std::move(builder).Finish();
}

}  // namespace isofuse::jinja
