// What the application's process and threads must not change about the engine.
#pragma once

#include <unistd.h>

#include <cfenv>
#include <memory>
#include <stdexcept>

namespace isofuse {

// Gives this thread the default rounding, subnormals and no traps, and afterwards all that it had.
// Threads that start meanwhile inherit the default.
class DefaultArithmetic {
 public:
  DefaultArithmetic() {
    std::fegetenv(&before_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultArithmetic(const DefaultArithmetic&) = delete;
  DefaultArithmetic& operator=(const DefaultArithmetic&) = delete;
  ~DefaultArithmetic() { std::fesetenv(&before_); }

 private:
  std::fenv_t before_{};
};

// The process that made something. A forked child has none of its threads, and may not use its
// device or trust its locks.
class OwningProcess {
 public:
  bool is_this() const { return getpid() == id_; }

  void Require() const {
    if (is_this()) return;
    throw std::runtime_error("it was loaded before this process was forked; load it again here");
  }

 private:
  pid_t id_ = getpid();
};

// A forked child leaves the object as it is, instead of destroying it.
template <typename T>
std::shared_ptr<T> OwnedByThisProcess(std::unique_ptr<T> object) {
  return {object.release(), [owner = OwningProcess()](T* owned) {
            if (owner.is_this()) delete owned;
          }};
}

}  // namespace isofuse
