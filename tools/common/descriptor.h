#pragma once

#include <unistd.h>

#include <string>
#include <string_view>
#include <utility>

#include "tools/common/failure.h"

namespace isofuse::tools {

// An open file, which is closed with this. `name` stands for it in failures.
class Descriptor {
 public:
  // `number` has just come from a call such as open, which may have failed.
  Descriptor(int number, std::string name) : number_(number), name_(std::move(name)) {
    if (number < 0) throw SystemFailure(name_);
  }
  Descriptor(Descriptor&& other) noexcept
      : number_(std::exchange(other.number_, -1)), name_(std::move(other.name_)) {}
  ~Descriptor() { close(number_); }

  int number() const { return number_; }

  // The next bytes, which are valid until the next call. None at the end.
  std::string_view Read() {
    buffer_.resize(size_t{1} << 16);
    const ssize_t count = TEMP_FAILURE_RETRY(read(number_, buffer_.data(), buffer_.size()));
    if (count < 0) throw SystemFailure("cannot read " + name_);
    return {buffer_.data(), static_cast<size_t>(count)};
  }

  void Write(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = TEMP_FAILURE_RETRY(write(number_, bytes.data(), bytes.size()));
      if (count < 0) throw SystemFailure("cannot write " + name_);
      bytes.remove_prefix(count);
    }
  }

  // Waits until what was written is on the disk.
  void Sync() const {
    if (fsync(number_) != 0) throw SystemFailure("cannot write " + name_);
  }

 private:
  int number_;
  std::string name_;
  std::string buffer_;
};

}  // namespace isofuse::tools
