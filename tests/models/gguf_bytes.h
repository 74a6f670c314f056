// Pieces of GGUF files, for tests to put together in ways that no writer would.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace isofuse::testing::gguf {

template <typename T>
std::string Raw(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

inline std::string Text(std::string_view text) { return Raw(uint64_t{text.size()}).append(text); }

// Values, each with its type.
inline std::string U32(uint32_t value) { return Raw(4) + Raw(value); }
inline std::string F32(float value) { return Raw(6) + Raw(value); }
inline std::string Bool(bool value) { return Raw(7) + Raw(value); }
inline std::string String(std::string_view value) { return Raw(8) + Text(value); }
inline std::string Array(int type, uint64_t count) { return Raw(9) + Raw(type) + Raw(count); }

inline std::string Header(uint64_t tensors, uint64_t keys, int version = 3) {
  return "GGUF" + Raw(version) + Raw(tensors) + Raw(keys);
}

// An entry in the table of tensors.
inline std::string Matrix(std::string_view name, uint64_t rows, uint64_t columns, int type,
                          uint64_t offset = 0) {
  return Text(name) + Raw(2) + Raw(columns) + Raw(rows) + Raw(type) + Raw(offset);
}

// `file` with `key` set to `value`, and its data still aligned.
inline std::string WithKey(std::string file, std::string_view key, const std::string& value) {
  constexpr size_t kHeaderBytes = 24;
  constexpr size_t kKeyCountOffset = 16;
  if (const size_t old = file.find(Text(key)); old != std::string::npos) file[old + 8] = '_';
  const std::string entries = Text(key) + value + Text("padding." + std::string(key));
  const size_t padding = 32 - (entries.size() + String("").size()) % 32;
  file[kKeyCountOffset] += 2;
  return file.insert(kHeaderBytes, entries + String(std::string(padding, ' ')));
}

}  // namespace isofuse::testing::gguf
