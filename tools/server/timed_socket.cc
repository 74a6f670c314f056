#include "tools/server/timed_socket.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "tools/server/api_error.h"

namespace isofuse::tools::server {

bool TimedSocket::AwaitInput() const { return Await(POLLIN); }

size_t TimedSocket::Read(std::span<char> buffer) const {
  if (!AwaitInput()) throw ApiError(408, "the request took too long to arrive");
  const ssize_t count = recv(number_, buffer.data(), buffer.size(), MSG_DONTWAIT);
  return count < 0 ? 0 : count;
}

void TimedSocket::Write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = send(number_, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno != EAGAIN || !Await(POLLOUT)) {
      shutdown(number_, SHUT_RDWR);  // Nothing may follow half a message.
      throw ApiError(499, "the client has gone, or does not read");
    }
  }
}

void TimedSocket::Linger() {
  shutdown(number_, SHUT_WR);
  Allow(std::chrono::seconds(2));
  std::array<char, 1 << 14> dropped{};
  while (AwaitInput() && recv(number_, dropped.data(), dropped.size(), MSG_DONTWAIT) > 0) continue;
}

bool TimedSocket::Await(short event) const {
  pollfd socket = {number_, event};
  while (true) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline_ - Clock::now());
    if (left.count() <= 0) return false;
    if (poll(&socket, 1, static_cast<int>(left.count())) == 1) return true;
  }
}

}  // namespace isofuse::tools::server
