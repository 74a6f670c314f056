#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "graph/status.h"
#include "models/files/errors.h"
#include "models/files/gguf.h"
#include "models/files/json.h"
#include "models/files/name.h"

namespace isofuse {

// Typed reading of a JSON configuration or of GGUF metadata. The first error is kept for status(),
// so that a reader is a plain list of settings. In JSON, "a/b" is b within a, and what is nested in
// "text_config" replaces the outer values, but for "/a". In GGUF, a leading "*" stands for the
// architecture.
class Settings {
 public:
  Settings(JsonTree json, std::filesystem::path path);
  explicit Settings(Gguf gguf);

  Container container() const { return gguf_ ? Container::kGguf : Container::kFolder; }
  const absl::Status& status() const { return status_; }
  std::string Key(Name name) const;

  // Whether the setting is there and not null.
  bool Has(Name name) const;

  // Null if the setting is absent, and in GGUF.
  const nlohmann::json* FindJson(Name name) const;

  // T is bool, int, float or std::string.
  template <typename T>
  std::optional<T> Find(Name name);

  // T is int, float or std::string. Empty if absent.
  template <typename T>
  std::vector<T> FindList(std::string_view key);

  // A number or flag for each of the first `layers` layers. Empty if the setting is no list.
  std::vector<int> FindPerLayer(Name name, int layers);

  // The keys of a JSON object.
  std::vector<std::string> KeysOf(std::string_view key) const;

  // An absent setting leaves `value` as it is; null makes it zero.
  template <typename T>
  void Read(Name name, T& value) {
    if (Has(name) || FindJson(name) != nullptr) value = Find<T>(name).value_or(T());
  }

  template <typename... Parts>
  void Refuse(const Parts&... problem) {
    status_.Update(FileError(path_, problem...));
  }

  template <typename... Parts>
  void RefuseAsUnsupported(const Parts&... problem) {
    status_.Update(UnsupportedError(path_, problem...));
  }

 private:
  std::filesystem::path path_;
  JsonTree json_;
  std::optional<Gguf> gguf_;
  std::string architecture_;
  absl::Status status_;
};

}  // namespace isofuse
