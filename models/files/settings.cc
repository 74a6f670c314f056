#include "models/files/settings.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#include "absl/strings/str_split.h"
#include "models/files/json_tree.h"

namespace isofuse {
namespace {

template <typename T>
using Stored = std::conditional_t<std::is_same_v<T, std::string>, std::string_view, T>;

template <typename T>
bool Holds(const nlohmann::json& value) {
  if constexpr (std::is_same_v<T, bool>) {
    return value.is_boolean();
  } else if constexpr (std::is_same_v<T, std::string>) {
    return value.is_string();
  } else {
    if (!value.is_number()) return false;
    const auto number = value.get<double>();
    return std::abs(number) <= std::numeric_limits<T>::max() &&
           (std::is_floating_point_v<T> || number == std::trunc(number));
  }
}

}  // namespace

Settings::Settings(JsonTree json, std::filesystem::path path)
    : path_(std::move(path)), json_(std::move(json)) {}

Settings::Settings(Gguf gguf) : path_(gguf.path()), gguf_(std::move(gguf)) {
  architecture_ = Find<std::string>({.gguf = "general.architecture"}).value_or("");
}

std::string Settings::Key(Name name) const {
  std::string key(name.in(container()));
  return key.starts_with('*') ? architecture_ + key.substr(1) : key;
}

const nlohmann::json* Settings::FindJson(Name name) const {
  const nlohmann::json* value = json_.get();
  if (value == nullptr || name.folder.empty()) return nullptr;
  const bool outer = name.folder.starts_with('/');
  const std::vector<std::string> steps = absl::StrSplit(Key(name).substr(outer ? 1 : 0), '/');
  const nlohmann::json& nested = MemberOf(*value, "text_config");
  if (!outer && nested.contains(steps[0])) value = &nested;
  for (const std::string& step : steps) {
    if (!value->contains(step)) return nullptr;
    value = &(*value)[step];
  }
  return value;
}

bool Settings::Has(Name name) const {
  if (gguf_) return !name.gguf.empty() && gguf_->Has(Key(name));
  const nlohmann::json* value = FindJson(name);
  return value != nullptr && !value->is_null();
}

template <typename T>
std::optional<T> Settings::Find(Name name) {
  if (!Has(name)) return std::nullopt;
  if (gguf_) {
    const absl::StatusOr<Stored<T>> value = gguf_->Get<Stored<T>>(Key(name));
    status_.Update(value.status());
    return value.ok() ? std::optional<T>(*value) : std::nullopt;
  }
  const nlohmann::json& value = *FindJson(name);
  if (Holds<T>(value)) return value.get<T>();
  Refuse("key ", Quoted(Key(name)), " is not ", TypeInWords<T>());
  return std::nullopt;
}

template <typename T>
std::vector<T> Settings::FindList(std::string_view key) {
  if (!Has({key, key})) return {};
  if (gguf_) {
    const auto stored = gguf_->Get<std::vector<Stored<T>>>(Key({.gguf = key}));
    status_.Update(stored.status());
    return stored.ok() ? std::vector<T>(stored->begin(), stored->end()) : std::vector<T>();
  }
  const nlohmann::json& list = *FindJson({.folder = key});
  if (list.is_array() && std::all_of(list.begin(), list.end(), Holds<T>))
    return list.get<std::vector<T>>();
  Refuse("key ", Quoted(key), " is not ", TypeInWords<std::vector<T>>());
  return {};
}

std::vector<int> Settings::FindPerLayer(Name name, int layers) {
  std::vector<int> values;
  if (gguf_ && gguf_->IsArray(Key(name))) {
    const auto stored = gguf_->Get<std::vector<int>>(Key(name));
    status_.Update(stored.status());
    if (stored.ok()) values = *stored;
  } else if (const nlohmann::json* json = FindJson(name); json && json->is_array()) {
    values = FindList<int>(name.folder);
  } else {
    return {};
  }
  if (values.size() < layers) {
    Refuse(Quoted(Key(name)), " lists ", values.size(), " layers, not ", layers);
  }
  values.resize(layers, 1);
  return values;
}

std::vector<std::string> Settings::KeysOf(std::string_view key) const {
  std::vector<std::string> keys;
  if (const nlohmann::json* json = FindJson({.folder = key}); json && json->is_object()) {
    for (const auto& member : json->items()) keys.push_back(member.key());
  }
  return keys;
}

template std::vector<int> Settings::FindList(std::string_view);
template std::vector<float> Settings::FindList(std::string_view);
template std::vector<std::string> Settings::FindList(std::string_view);
template std::optional<bool> Settings::Find(Name);
template std::optional<int> Settings::Find(Name);
template std::optional<float> Settings::Find(Name);
template std::optional<std::string> Settings::Find(Name);

}  // namespace isofuse
