#pragma once

#include <chrono>
#include <span>
#include <string_view>

namespace isofuse::tools::server {

// A connected socket that never blocks past a deadline. Reading and writing throw ApiError.
class TimedSocket {
 public:
  explicit TimedSocket(int number) : number_(number) {}

  // Sets the deadline.
  void Allow(std::chrono::milliseconds time) { deadline_ = Clock::now() + time; }

  // Whether reading would not wait, by the deadline.
  bool AwaitInput() const;
  // Gives the number of bytes, which is 0 at the end.
  size_t Read(std::span<char> buffer) const;
  void Write(std::string_view bytes) const;

  // Closing a socket that has unread input could destroy the response on its way, so this ends the
  // output and drops input for a while.
  void Linger();

 private:
  using Clock = std::chrono::steady_clock;

  bool Await(short event) const;

  int number_;
  Clock::time_point deadline_;
};

}  // namespace isofuse::tools::server
