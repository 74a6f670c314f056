#include "models/text/jinja/access.h"

#include <algorithm>

#include "models/text/jinja/builtins.h"
#include "models/text/jinja/error.h"

namespace isofuse::jinja {
namespace {

Result LoopAttribute(const Loop& loop, std::string_view name) {
  const int64_t length = std::ssize(loop.items);
  const int64_t left = length - loop.index - 1;
  if (name == "index0") return Value(loop.index);
  if (name == "index") return Value(loop.index + 1);
  if (name == "first") return Value(loop.index == 0);
  if (name == "last") return Value(left == 0);
  if (name == "length") return Value(length);
  if (name == "revindex0") return Value(left);
  if (name == "revindex") return Value(left + 1);
  if (name == "previtem") return loop.index > 0 ? loop.items[loop.index - 1] : Value();
  if (name == "nextitem") return left > 0 ? loop.items[loop.index + 1] : Value();
  return Error("loop.%s is not supported", std::string(name));
}

bool IsIndexable(const Value& object) {
  return object.text() || (object.list() && object.list()->kind != List::Kind::kGenerator);
}

// The positions that a slice picks: `count` of them, from `first`, `step` apart.
struct Stride {
  int64_t first;
  int64_t count;
  int64_t step;
};

Stride Resolve(const Value& start, const Value& stop, int64_t step, int64_t length) {
  step = std::clamp(step, -length - 1, length + 1);
  const int64_t lowest = step > 0 ? 0 : -1;
  const int64_t highest = lowest + length;
  const auto bound = [&](const Value& given, int64_t otherwise) {
    const auto index = given.integer();
    return index ? std::clamp(*index < 0 ? *index + length : *index, lowest, highest) : otherwise;
  };
  const int64_t first = bound(start, step > 0 ? lowest : highest);
  const int64_t last = bound(stop, step > 0 ? highest : lowest);
  const int64_t count = (last - first + step - (step > 0 ? 1 : -1)) / step;
  return {first, std::max<int64_t>(count, 0), step};
}

// Where each character begins, then where the last one ends.
std::vector<uint32_t> CharacterOffsets(std::string_view bytes) {
  std::vector<uint32_t> offsets = {0};
  while (offsets.back() < bytes.size()) {
    offsets.push_back(offsets.back() + FirstCharacter(bytes.substr(offsets.back())).bytes.size());
  }
  return offsets;
}

Value SliceText(const Text& text, const Value& start, const Value& stop, int64_t step) {
  const std::vector<uint32_t> offsets = CharacterOffsets(text.bytes());
  const Stride stride = Resolve(start, stop, step, std::ssize(offsets) - 1);
  Text slice;
  for (int64_t i = 0, at = stride.first; i < stride.count; ++i, at += stride.step) {
    slice.Append(text, {offsets[at], offsets[at + 1]});
  }
  return Value(std::move(slice));
}

Value SliceList(const List& list, const Value& start, const Value& stop, int64_t step) {
  const Stride stride = Resolve(start, stop, step, std::ssize(list.items));
  List slice{.kind = list.kind};
  for (int64_t i = 0, at = stride.first; i < stride.count; ++i, at += stride.step) {
    slice.items.push_back(list.items[at]);
  }
  return Value(std::move(slice));
}

Result ItemAt(const Value& sequence, int64_t index, Budget& budget) {
  if (sequence.list()) {
    const std::vector<Value>& items = sequence.list()->items;
    if (index < 0) index += std::ssize(items);
    return index >= 0 && index < std::ssize(items) ? items[index] : Value();
  }
  RETURN_IF_ERROR(budget.Spend(sequence.weight()));
  const std::vector<uint32_t> offsets = CharacterOffsets(sequence.text()->bytes());
  const int64_t length = std::ssize(offsets) - 1;
  if (index < 0) index += length;
  if (index < 0 || index >= length) return Value();
  return Value(sequence.text()->Slice({offsets[index], offsets[index + 1]}));
}

}  // namespace

Result Attribute(const Value& object, std::string_view name) {
  if (!object.defined()) return Error("cannot read '%s' of an undefined value", std::string(name));
  if (const Builtin* method = FindMethod(object, name)) return Value(method);
  if (object.loop()) return LoopAttribute(*object.loop(), name);
  const Dict* entries = object.dict() ? object.dict() : object.attributes();
  const Value* entry = entries ? entries->Find(name) : nullptr;
  return entry ? *entry : Value();
}

Result Subscript(const Value& object, const Value& key, Budget& budget) {
  RETURN_IF_ERROR(budget.Spend(key.weight() - 1));
  if (const Value* entry = object.dict() ? object.dict()->Find(key) : nullptr) return *entry;
  if (key.text()) return Attribute(object, key.text()->bytes());
  if (!object.defined()) return Error("cannot index an undefined value");
  const auto index = key.integer();
  if (index && IsIndexable(object)) return ItemAt(object, *index, budget);
  return Value();
}

Result Slice(const Value& object, const Value& start, const Value& stop, const Value& step,
             Budget& budget) {
  if (!IsIndexable(object)) return Error("cannot slice %s", object.type_name());
  for (const Value* bound : {&start, &stop, &step}) {
    if (!bound->integer() && !bound->is(Value::Type::kNone)) {
      return Error("cannot slice by %s", bound->type_name());
    }
  }
  const int64_t stride = step.integer().value_or(1);
  if (stride == 0) return Error("a slice's step cannot be zero");
  if (object.list()) return budget.Admit(SliceList(*object.list(), start, stop, stride));
  RETURN_IF_ERROR(budget.Spend(object.weight()));
  return budget.Admit(SliceText(*object.text(), start, stop, stride));
}

absl::StatusOr<std::vector<Value>> Items(const Value& object, Budget& budget) {
  std::vector<Value> items;
  if (object.list()) {
    items = object.list()->items;
  } else if (object.dict()) {
    for (const auto& [key, value] : object.dict()->entries()) items.push_back(key);
  } else if (const Text* text = object.text()) {
    RETURN_IF_ERROR(budget.Spend(kStepsPerPiece * static_cast<int64_t>(text->size())));
    const std::vector<uint32_t> offsets = CharacterOffsets(text->bytes());
    for (size_t i = 1; i < offsets.size(); ++i) {
      items.emplace_back(text->Slice({offsets[i - 1], offsets[i]}));
    }
  } else if (object.defined()) {
    return Error("cannot loop over %s", object.type_name());
  }
  RETURN_IF_ERROR(budget.Spend(std::ssize(items)));
  return items;
}

std::vector<Value> Pairs(const Dict& dict) {
  std::vector<Value> pairs;
  for (const auto& [key, value] : dict.entries()) {
    pairs.emplace_back(List{{key, value}, List::Kind::kTuple});
  }
  return pairs;
}

}  // namespace isofuse::jinja
