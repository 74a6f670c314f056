#include "models/text/jinja/value.h"

#include <algorithm>
#include <array>

#include "models/text/jinja/error.h"

namespace isofuse::jinja {

Value::Value() = default;
Value::Value(const Value&) = default;
Value::Value(Value&&) noexcept = default;
Value& Value::operator=(const Value&) = default;
Value& Value::operator=(Value&&) noexcept = default;
Value::~Value() = default;

Value::Value(Text text) {
  weight_ += static_cast<int32_t>(text.size() / kBytesPerStep + text.caller_ranges().size());
  data_ = std::make_shared<const Text>(std::move(text));
}

Value::Value(List list) {
  for (const Value& item : list.items) Count(item);
  data_ = std::make_shared<const List>(std::move(list));
}

Value::Value(Dict dict) {
  for (const auto& [key, value] : dict.entries()) {
    Count(key);
    Count(value);
  }
  data_ = std::make_shared<const Dict>(std::move(dict));
}

void Value::Count(const Value& part) {
  weight_ = static_cast<int32_t>(std::min(weight() + part.weight(), kMaxSteps + 1));
  nesting_ = std::max(nesting_, part.nesting_ + 1);
}

const char* Value::type_name() const {
  static constexpr std::array kNames = {"an undefined value",
                                        "none",
                                        "a boolean",
                                        "an integer",
                                        "a float",
                                        "a string",
                                        "a list",
                                        "a dict",
                                        "a namespace",
                                        "a loop",
                                        "a macro",
                                        "a function"};
  static constexpr std::array kListNames = {"a list", "a tuple", "a view", "a generator"};
  return list() ? kListNames[static_cast<int>(list()->kind)] : kNames[data_.index()];
}

bool Value::truthy() const {
  if (const auto value = number()) return *value != 0;
  if (text()) return text()->size() != 0;
  if (list()) return !list()->items.empty() || list()->kind == List::Kind::kGenerator;
  if (dict()) return !dict()->entries().empty();
  return present();
}

std::optional<int64_t> Value::integer() const {
  if (const auto* boolean = std::get_if<bool>(&data_)) return *boolean ? 1 : 0;
  if (const auto* integer = std::get_if<int64_t>(&data_)) return *integer;
  return std::nullopt;
}

std::optional<double> Value::number() const {
  if (const auto* number = std::get_if<double>(&data_)) return *number;
  if (const auto value = integer()) return static_cast<double>(*value);
  return std::nullopt;
}

Value Value::Field(std::string_view key) const {
  const Value* field = dict() ? dict()->Find(key) : nullptr;
  return field != nullptr ? *field : Value();
}

Value Value::With(std::string_view key, Value value) const {
  Dict changed = dict() ? *dict() : Dict();
  changed.Set(key, std::move(value));
  return Value(std::move(changed));
}

std::optional<Dict::Key> Dict::KeyOf(const Value& value) {
  if (value.text()) return Key(value.text()->bytes());
  if (const auto integer = value.integer()) return Key(*integer);
  return std::nullopt;
}

const Value* Dict::FindKey(const Key& key) const {
  const auto found = positions_.find(key);
  return found != positions_.end() ? &entries_[found->second].second : nullptr;
}

const Value* Dict::Find(const Value& key) const {
  const std::optional<Key> usable = KeyOf(key);
  return usable ? FindKey(*usable) : nullptr;
}

void Dict::Set(std::string_view key, Value value) {
  Set(Value(Text(key)), std::move(value)).IgnoreError();  // a string is always a usable key
}

absl::Status Dict::Set(Value key, Value value) {
  const std::optional<Key> usable = KeyOf(key);
  if (!usable) return Error("%s is not supported as a dict's key", key.type_name());
  const auto [position, added] = positions_.try_emplace(*usable, entries_.size());
  if (added) entries_.emplace_back(std::move(key), Value());
  entries_[position->second].second = std::move(value);
  return absl::OkStatus();
}

absl::Status Budget::Spend(int64_t steps) {
  if (steps > steps_left_) return Error("rendering takes more than %d steps", kMaxSteps);
  steps_left_ -= steps;
  return absl::OkStatus();
}

Result Budget::Admit(Result made) {
  if (!made.ok()) return made;
  if (made->nesting() > kMaxNesting) return Error("a value nests deeper than %d", kMaxNesting);
  if (made->text()) {
    RETURN_IF_ERROR(CheckSize(*made->text()));
    RETURN_IF_ERROR(Spend(kStepsPerPiece + made->weight()));
  }
  if (made->weight() > kMaxSteps) return Error("a value has more than %d parts", kMaxSteps);
  // The items of a list or a dict were paid for when they were made.
  if (made->list()) RETURN_IF_ERROR(Spend(kStepsPerPiece + std::ssize(made->list()->items)));
  if (made->dict())
    RETURN_IF_ERROR(Spend(kStepsPerPiece + kStepsPerPiece * std::ssize(made->dict()->entries())));
  return made;
}

absl::Status CheckSize(const Text& text) {
  if (text.size() > kMaxTextBytes) return Error("a text is longer than %d bytes", kMaxTextBytes);
  return absl::OkStatus();
}

}  // namespace isofuse::jinja
