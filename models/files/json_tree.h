// JSON that survives running out of memory.
//
// nlohmann's destructor allocates for any array or object with elements, and ends the process if it
// cannot. So only ParseJsonTree makes those, and nothing copies them: refer to a tree's parts.
#pragma once

#include <memory>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"

namespace isofuse {
namespace json_tree {

// Empties the containers from the leaves up, which allocates nothing.
template <typename Json>
void Dismantle(Json& json) {
  if (!json.is_structured()) return;
  for (Json& element : json) Dismantle(element);
  json.clear();
}

// A growing vector would copy an ordered object's values, since its keys are const.
template <typename Object>
void MakeRoom(Object& object) {
  if constexpr (requires { object.capacity(); }) {
    if (object.size() < object.capacity()) return;
    Object larger;
    larger.reserve(2 * object.size() + 1);
    for (const auto& member : object) larger.emplace_back(member.first, nullptr);
    for (size_t i = 0; i < object.size(); ++i) {
      larger.data()[i].second.swap(object.data()[i].second);
    }
    object.swap(larger);
  }
}

// NOLINTBEGIN(readability-identifier-naming): nlohmann's SAX interface.
template <typename Json>
class Builder {
 public:
  Builder(Json& root, absl::FunctionRef<void(int depth)> admit) : next_(&root), admit_(admit) {}

  bool null() { return Place(nullptr); }
  bool boolean(bool value) { return Place(value); }
  bool number_integer(int64_t value) { return Place(value); }
  bool number_unsigned(uint64_t value) { return Place(value); }
  bool number_float(double value, const std::string& /*text*/) { return Place(value); }
  bool string(std::string& value) { return Place(value); }
  bool binary(typename Json::binary_t& /*value*/) { return false; }
  bool start_object(size_t /*size*/) { return Place(Json::value_t::object); }
  bool start_array(size_t /*size*/) { return Place(Json::value_t::array); }
  bool end_object() { return Close(); }
  bool end_array() { return Close(); }

  bool key(std::string& name) {
    auto& object = open_.back()->template get_ref<typename Json::object_t&>();
    MakeRoom(object);
    next_ = &object[name];
    Dismantle(*next_);  // The last of equal keys counts.
    return true;
  }

  template <typename Error>
  bool parse_error(size_t /*position*/, const std::string& /*token*/, const Error& error) {
    throw error;
  }

 private:
  bool Place(Json value) {
    admit_(static_cast<int>(open_.size()));
    if (!open_.empty() && open_.back()->is_array()) next_ = &open_.back()->emplace_back();
    *next_ = std::move(value);
    if (next_->is_structured()) open_.push_back(next_);
    return true;
  }

  bool Close() {
    open_.pop_back();
    return true;
  }

  Json* next_;  // Where the next value goes, unless that is an array.
  std::vector<Json*> open_;
  absl::FunctionRef<void(int depth)> admit_;
};
// NOLINTEND(readability-identifier-naming)

}  // namespace json_tree

// Parses and throws as Json::parse does. `admit` is called before each value with the number of
// containers around it, and may throw. Freeing the tree recurses, so its depth has to be limited.
template <typename Json>
std::shared_ptr<const Json> ParseJsonTree(
    std::string_view text, absl::FunctionRef<void(int depth)> admit = [](int) {}) {
  const std::shared_ptr<Json> root(new Json, [](Json* json) {
    json_tree::Dismantle(*json);
    delete json;
  });
  json_tree::Builder<Json> builder(*root, admit);
  Json::sax_parse(text, &builder);
  return root;
}

// A member of `object`, or null if it has no such member or is no object.
template <typename Json>
const Json& MemberOf(const Json& object, const std::string& key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

// In place of `json == "text"`, which allocates although it is noexcept.
template <typename Json>
bool IsText(const Json& json, std::string_view text) {
  return json.is_string() && json.template get_ref<const std::string&>() == text;
}

}  // namespace isofuse
