// What the C API's functions are written with.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <new>
#include <span>
#include <type_traits>
#include <utility>

#include "engine/c_api/options.h"

struct isofuse_error : isofuse::Error {};
struct isofuse_model : isofuse::Model {};
struct isofuse_chat : isofuse::Chat {};
struct isofuse_session : isofuse::Session {};
struct isofuse_reply : isofuse::Reply {};

namespace isofuse::c_api {

// The one error that takes no memory to report.
inline isofuse_error* OutOfMemory() {
  static isofuse_error error{{ErrorCode::kOutOfMemory, "out of memory"}};
  return &error;
}

// The body of a call that can fail, which it does by throwing.
template <typename Work>
isofuse_error* Guarded(const Work& work) noexcept {
  try {
    try {
      work();
      return nullptr;
    } catch (const Error& error) {
      return new isofuse_error{error};
    }
  } catch (...) {
    return OutOfMemory();  // The C++ API throws nothing else.
  }
}

template <typename T>
T Must(Result<T> result) {
  if (!result) throw result.error();
  if constexpr (!std::is_void_v<T>) return *std::move(result);
}

inline Reply Must(Reply reply) {
  if (!reply.ok()) throw reply.error();
  return reply;
}

// Puts what `make` gives behind a new handle.
template <typename Handle, typename Make>
isofuse_error* Create(Handle** handle, const Make& make) {
  return Guarded([&] {
    Required(handle, "the place for the result");
    *handle = new Handle{Must(make())};  // Allocates first, so a failure has started nothing.
  });
}

// For isofuse_free, with a zero after the last item.
template <typename T>
T* CopyOut(std::span<const T> items) {
  T* copy = static_cast<T*>(std::calloc(items.size() + 1, sizeof(T)));
  if (copy == nullptr) throw std::bad_alloc();
  std::ranges::copy(items, copy);
  return copy;
}

template <typename T>
void SetIfWanted(T* place, T value) {
  if (place != nullptr) *place = value;
}

}  // namespace isofuse::c_api
