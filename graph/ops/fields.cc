#include <charconv>
#include <optional>

#include "absl/strings/str_cat.h"
#include "graph/ops.h"

namespace isofuse {
namespace {

// Sorts the fields of an op, and of the structs within it.
struct FieldSorter {
  void Sort(ValueId value) { operands.inputs.push_back(value); }
  void Sort(WeightId weight) { operands.weights.push_back(weight); }
  void Sort(ops::Written<ValueId> value) { operands.outputs.push_back(value.field); }
  void Sort(ops::Written<std::optional<ValueId>> value) {
    if (value.field) Sort(ops::Written(*value.field));
  }
  template <typename T>
  void Sort(const ops::Setting<T>& setting) {
    if (settings != nullptr && setting.field != T{}) {
      settings->push_back(absl::StrCat(setting.name, "=", Digits(setting.field)));
    }
  }
  template <typename T>
  void Sort(const std::optional<T>& field) {
    if (field) Sort(*field);
  }
  template <typename T>
  void Sort(const std::vector<T>& fields) {
    for (const T& field : fields) Sort(field);
  }
  template <typename... Kinds>
  void Sort(const std::variant<Kinds...>& field) {
    std::visit([this](const auto& typed) { Sort(typed); }, field);
  }
  template <typename Owner>
  void Sort(const Owner& owner) {
    ops::ForEachField(owner, [this](const auto& field) { Sort(field); });
  }

  static std::string Digits(auto number) { return absl::StrCat(static_cast<int>(number)); }
  static std::string Digits(std::optional<float> number) { return Digits(*number); }
  static std::string Digits(float number) {
    char digits[32];
    return {digits, std::to_chars(digits, std::end(digits), number).ptr};
  }

  Operands operands;
  std::vector<std::string>* settings = nullptr;
};

}  // namespace

Operands OperandsOf(const Op& op) {
  FieldSorter sorter;
  sorter.Sort(op);
  return std::move(sorter.operands);
}

std::vector<std::string> SettingsOf(const Op& op) {
  std::vector<std::string> settings;
  FieldSorter{.settings = &settings}.Sort(op);
  return settings;
}

}  // namespace isofuse
