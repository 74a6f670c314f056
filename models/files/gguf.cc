#include "models/files/gguf.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>
#include <optional>
#include <string>
#include <type_traits>

#include "absl/strings/str_format.h"
#include "graph/arithmetic.h"
#include "models/files/errors.h"

namespace isofuse {
namespace {

static_assert(std::endian::native == std::endian::little, "Weights are used as files store them");

// clang-format off
enum class Type : uint32_t {
  kU8, kI8, kU16, kI16, kU32, kI32, kF32, kBool, kString, kArray, kU64, kI64, kF64
};

// By Type; 0 where the size varies.
constexpr std::array<size_t, 13> kTypeBytes = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};

// By GGUF's number for a tensor type. A type is supported if graph/formats.h has its name.
constexpr std::array<std::string_view, 44> kTensorTypes = {
    "F32", "F16", "Q4_0", "Q4_1", "", "", "Q5_0", "Q5_1", "Q8_0", "Q8_1",
    "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "Q8_K", "IQ2_XXS", "IQ2_XS", "IQ3_XXS", "IQ1_S",
    "IQ4_NL", "IQ3_S", "IQ2_S", "IQ4_XS", "I8", "I16", "I32", "I64", "F64", "IQ1_M",
    "BF16", "", "", "", "TQ1_0", "TQ2_0", "", "", "", "MXFP4",
    "NVFP4", "Q1_0", "Q2_0", "F8_E4M3"};
// clang-format on

constexpr uint32_t kMaxDimensions = 4;
constexpr size_t kMaxTensorNameBytes = 256;
constexpr size_t kMaxMetadataBytes = size_t{128} << 20;

// Reads a file's values in turn. Past the end it gives zeros and stays `exhausted`.
class Cursor {
 public:
  Cursor(const MappedFile& file, size_t position) : text_(file.text()), position_(position) {}

  size_t position() const { return position_; }
  bool exhausted() const { return exhausted_; }

  std::string_view Bytes(uint64_t count) {
    exhausted_ = exhausted_ || count > text_.size() - position_;
    if (exhausted_) return {};
    return text_.substr(std::exchange(position_, position_ + count), count);
  }

  template <typename T>
  T Read() {
    T value = {};
    const std::string_view bytes = Bytes(sizeof(T));
    if (!exhausted_) std::memcpy(&value, bytes.data(), sizeof(T));
    return value;
  }

  std::string_view String() { return Bytes(Read<uint64_t>()); }

 private:
  std::string_view text_;
  size_t position_;
  bool exhausted_ = false;
};

absl::Status Truncated(const MappedFile& file) {
  return FileError(file.path(), "is truncated: it ends at byte ", file.bytes().size(),
                   ", inside its GGUF header");
}

absl::Status SkipValue(const MappedFile& file, std::string_view key, Cursor& cursor) {
  const auto error = [&](const auto&... problem) {
    return FileError(file.path(), "key ", Quoted(key), problem...);
  };
  auto type = cursor.Read<Type>();
  uint64_t count = 1;
  if (type == Type::kArray) {
    type = cursor.Read<Type>();
    count = cursor.Read<uint64_t>();
  }
  const auto number = static_cast<uint32_t>(type);
  if (type == Type::kArray) return error(" holds nested arrays, which are not supported");
  if (number >= kTypeBytes.size()) return error(" has the unknown type ", number);
  if (count > kMaxGgufArrayLength) {
    return error(" declares ", count, " elements; the limit is ", kMaxGgufArrayLength);
  }
  cursor.Bytes(count * kTypeBytes[number]);
  for (uint64_t i = 0; type == Type::kString && i < count; ++i) {
    if (cursor.position() > kMaxMetadataBytes) break;
    cursor.String();
  }
  if (cursor.exhausted()) return Truncated(file);
  if (cursor.position() > kMaxMetadataBytes) {
    return error(" ends past the limit of ", kMaxMetadataBytes, " bytes of metadata");
  }
  return absl::OkStatus();
}

// Integers of any width serve as an int or a float: writers differ in what they choose.
template <typename T, typename Stored>
std::optional<T> ReadAs(Cursor& cursor) {
  const auto value = cursor.Read<Stored>();
  if constexpr (std::is_same_v<T, float>) {
    return static_cast<float>(value);
  } else if constexpr (std::is_integral_v<Stored>) {
    if (std::in_range<T>(value)) return static_cast<T>(value);
  }
  return std::nullopt;
}

template <typename T>
std::optional<T> ReadNumber(Type type, Cursor& cursor) {
  if (type == Type::kU8) return ReadAs<T, uint8_t>(cursor);
  if (type == Type::kI8) return ReadAs<T, int8_t>(cursor);
  if (type == Type::kU16) return ReadAs<T, uint16_t>(cursor);
  if (type == Type::kI16) return ReadAs<T, int16_t>(cursor);
  if (type == Type::kU32) return ReadAs<T, uint32_t>(cursor);
  if (type == Type::kI32) return ReadAs<T, int32_t>(cursor);
  if (type == Type::kU64) return ReadAs<T, uint64_t>(cursor);
  if (type == Type::kI64) return ReadAs<T, int64_t>(cursor);
  if (type == Type::kF32) return ReadAs<T, float>(cursor);
  if (type == Type::kF64) return ReadAs<T, double>(cursor);
  return std::nullopt;
}

template <typename T>
std::optional<T> ReadValue(Type type, Cursor& cursor) {
  if constexpr (std::is_same_v<T, bool>) {
    if (type == Type::kBool) return cursor.Read<uint8_t>() != 0;
  } else if constexpr (std::is_same_v<T, std::string_view>) {
    if (type == Type::kString) return cursor.String();
  } else if constexpr (std::is_arithmetic_v<T>) {
    return ReadNumber<T>(type, cursor);
  } else if (type == Type::kArray) {
    auto element_type = cursor.Read<Type>();
    if (element_type == Type::kBool) element_type = Type::kU8;  // Flags are read as numbers.
    T elements(cursor.Read<uint64_t>());
    for (auto& element : elements) {
      const auto value = ReadValue<typename T::value_type>(element_type, cursor);
      if (!value) return std::nullopt;
      element = *value;
    }
    return elements;
  }
  return std::nullopt;
}

absl::StatusOr<TensorEntry> ReadTensorEntry(const MappedFile& file, Cursor& cursor) {
  const std::string_view name = cursor.String();
  const auto error = [&](const auto&... problem) {
    return FileError(file.path(), "tensor ", Quoted(name), problem...);
  };
  if (name.size() > kMaxTensorNameBytes) return error(" has a name of ", name.size(), " bytes");
  const auto dimensions = cursor.Read<uint32_t>();
  if (dimensions > kMaxDimensions) return error(" declares ", dimensions, " dimensions");
  TensorEntry entry = {.name = std::string(name), .shape = std::vector<uint64_t>(dimensions)};
  std::generate(entry.shape.rbegin(), entry.shape.rend(), [&] { return cursor.Read<uint64_t>(); });
  const auto number = cursor.Read<uint32_t>();
  entry.offset = cursor.Read<uint64_t>();
  if (cursor.exhausted()) return Truncated(file);

  const std::string_view type = number < kTensorTypes.size() ? kTensorTypes[number] : "";
  if (type.empty()) return error(" has the unknown type ", number);
  ASSIGN_OR_RETURN(entry.format, FormatNamed(type, entry.name, file));
  return entry;
}

// Parts are named like model-00001-of-00003.gguf.
std::string PartSuffix(int index, int count) {
  return absl::StrFormat("-%05d-of-%05d.gguf", index + 1, count);
}

}  // namespace

absl::StatusOr<Gguf> Gguf::Open(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(MappedFile file, MappedFile::Open(path));
  return Parse(std::move(file));
}

absl::StatusOr<Gguf> Gguf::Parse(MappedFile file) {
  Gguf gguf;
  gguf.file_ = std::move(file);
  const std::filesystem::path& path = gguf.path();
  Cursor cursor(gguf.file_, 0);
  if (cursor.Bytes(4) != "GGUF") return FileError(path, "is not a GGUF file");
  const auto version = cursor.Read<uint32_t>();
  gguf.tensor_count_ = cursor.Read<uint64_t>();
  const auto keys = cursor.Read<uint64_t>();
  if (cursor.exhausted()) return Truncated(gguf.file_);
  if (version == 2 << 24 || version == 3 << 24) {
    return UnsupportedError(path, "is a big-endian GGUF file, which is not supported");
  }
  if (version != 2 && version != 3) {
    return UnsupportedError(path, "GGUF version ", version, " is not supported (only 2 and 3)");
  }
  if (keys > kMaxGgufKeys || gguf.tensor_count_ > kMaxTensors) {
    return FileError(path, "declares ", keys, " keys and ", gguf.tensor_count_,
                     " tensors; the limits are ", kMaxGgufKeys, " and ", kMaxTensors);
  }
  for (uint64_t i = 0; i < keys; ++i) {
    const std::string_view key = cursor.String();
    const size_t value = cursor.position();
    RETURN_IF_ERROR(SkipValue(gguf.file_, key, cursor));
    if (!gguf.values_.emplace(key, value).second) {
      return FileError(path, "key ", Quoted(key), " appears twice");
    }
  }
  gguf.tensor_table_ = cursor.position();
  return gguf;
}

bool Gguf::IsArray(std::string_view key) const {
  const auto found = values_.find(key);
  return found != values_.end() && Cursor(file_, found->second).Read<Type>() == Type::kArray;
}

template <typename T>
absl::StatusOr<T> Gguf::Get(std::string_view key) const {
  const auto found = values_.find(key);
  if (found == values_.end()) return FileError(path(), "key ", Quoted(key), " is missing");
  Cursor cursor(file_, found->second);
  std::optional<T> value = ReadValue<T>(cursor.Read<Type>(), cursor);
  if (!value) return FileError(path(), "key ", Quoted(key), " is not ", TypeInWords<T>());
  return *std::move(value);
}

template absl::StatusOr<bool> Gguf::Get(std::string_view) const;
template absl::StatusOr<int> Gguf::Get(std::string_view) const;
template absl::StatusOr<float> Gguf::Get(std::string_view) const;
template absl::StatusOr<std::string_view> Gguf::Get(std::string_view) const;
template absl::StatusOr<std::vector<int>> Gguf::Get(std::string_view) const;
template absl::StatusOr<std::vector<float>> Gguf::Get(std::string_view) const;
template absl::StatusOr<std::vector<std::string_view>> Gguf::Get(std::string_view) const;

absl::Status Gguf::ReadOwnTensors(Tensors& tensors) const {
  ASSIGN_OR_RETURN(const int alignment, GetOr("general.alignment", 32));
  if (alignment <= 0) return FileError(path(), "has the impossible alignment ", alignment);
  Cursor cursor(file_, tensor_table_);
  std::vector<TensorEntry> entries(tensor_count_);
  for (TensorEntry& entry : entries) {
    ASSIGN_OR_RETURN(entry, ReadTensorEntry(file_, cursor));
  }
  const size_t data_start = RoundUp(cursor.position(), alignment);
  for (const TensorEntry& entry : entries) {
    RETURN_IF_ERROR(AddTensor(entry, file_, data_start, tensors).status());
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensors> Gguf::ReadTensors() const {
  Tensors tensors;
  RETURN_IF_ERROR(ReadOwnTensors(tensors));
  ASSIGN_OR_RETURN(const int parts, GetOr("split.count", 1));
  if (parts <= 1) return tensors;

  std::string stem = path().string();
  const std::string first = PartSuffix(0, parts);
  if (!stem.ends_with(first)) {
    return FileError(path(), "is one of ", parts, " parts; give the one that ends in ", first);
  }
  stem.resize(stem.size() - first.size());
  for (int index = 1; index < parts; ++index) {
    ASSIGN_OR_RETURN(const Gguf part, Open(stem + PartSuffix(index, parts)));
    RETURN_IF_ERROR(part.ReadOwnTensors(tensors));
  }
  return tensors;
}

}  // namespace isofuse
