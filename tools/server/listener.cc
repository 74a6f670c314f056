#include "tools/server/listener.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <array>
#include <atomic>
#include <list>
#include <memory>
#include <thread>

#include "absl/strings/str_format.h"

namespace isofuse::tools::server {
namespace {

constexpr size_t kMaxConnections = 512;
constexpr int kTickMilliseconds = 50;

void Enable(const Descriptor& socket, int level, int option) {
  const int on = 1;
  setsockopt(socket.number(), level, option, &on, sizeof on);
}

Descriptor Bind(const std::string& host, int port) {
  const std::string action = absl::StrFormat("cannot listen on port %d of %s", port, host);
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  const char* name = host == "localhost" ? "127.0.0.1" : host.c_str();
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(name, std::to_string(port).c_str(), &hints, &found)) {
    throw Failure(action + ": " + gai_strerror(error));
  }
  const std::shared_ptr<addrinfo> address(found, freeaddrinfo);
  Descriptor port_socket(socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                         action);
  Enable(port_socket, SOL_SOCKET, SO_REUSEADDR);
  if (bind(port_socket.number(), address->ai_addr, address->ai_addrlen) != 0) {
    throw SystemFailure(action);
  }
  return port_socket;
}

struct Client {
  Descriptor socket;
  std::stop_source gone;
  std::atomic<bool> done = false;
  std::jthread thread;
};

class Clients {
 public:
  Clients(const Handler& handler, int timeout, std::stop_token draining)
      : handler_(handler), timeout_(timeout), draining_(std::move(draining)) {}

  bool empty() const { return clients_.empty(); }

  // Waits a moment for a new client at `port`, and notes those that have left meanwhile.
  void Watch(int port) {
    std::vector<pollfd> sockets = {{port, POLLIN}};
    for (const Client& client : clients_) {
      sockets.push_back({client.gone.stop_requested() ? -1 : client.socket.number(), POLLRDHUP});
    }
    poll(sockets.data(), sockets.size(), kTickMilliseconds);
    for (size_t i = 0; Client & client : clients_) {
      if (sockets[++i].revents != 0) client.gone.request_stop();
    }
    clients_.remove_if([](const Client& client) { return client.done.load(); });
    if (sockets.front().revents != 0) Accept(port);
  }

 private:
  void Accept(int port) {
    try {
      Descriptor socket(accept4(port, nullptr, nullptr, SOCK_CLOEXEC), "a client");
      if (clients_.size() >= kMaxConnections) return TurnAway(socket.number());
      Enable(socket, IPPROTO_TCP, TCP_NODELAY);
      std::list<Client> added;
      Client& client = added.emplace_back(std::move(socket));
      client.thread = std::jthread([&] { Serve(client); });
      clients_.splice(clients_.end(), added);
    } catch (const std::exception&) {
      // Descriptors, threads or memory have run out. Those who leave will free some.
      std::this_thread::sleep_for(std::chrono::milliseconds(kTickMilliseconds));
    }
  }

  void Serve(Client& client) const {
    try {
      ServeConnection(client.socket.number(), handler_, timeout_, client.gone.get_token(),
                      draining_);
      shutdown(client.socket.number(), SHUT_WR);
    } catch (const std::exception&) {
      shutdown(client.socket.number(), SHUT_RDWR);  // There is no way left to tell the client.
    }
    client.done = true;
  }

  const Handler& handler_;
  int timeout_;
  std::stop_token draining_;
  std::list<Client> clients_;
};

}  // namespace

bool IsLoopback(const std::string& host) {
  if (host == "localhost") return true;
  in_addr four = {};
  in6_addr six = {};
  if (inet_pton(AF_INET, host.c_str(), &four) == 1) return ntohl(four.s_addr) >> 24 == 127;
  return inet_pton(AF_INET6, host.c_str(), &six) == 1 && IN6_IS_ADDR_LOOPBACK(&six);
}

Listener::Listener(const std::string& host, int port) : socket_(Bind(host, port)) {
  sockaddr_storage storage = {};
  auto* bound = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  std::array<char, NI_MAXHOST> address{};
  std::array<char, NI_MAXSERV> service{};
  getsockname(socket_.number(), bound, &size);
  getnameinfo(bound, size, address.data(), address.size(), service.data(), service.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  address_ = address.data();
  port_ = service.data();
}

std::string Listener::url() const {
  const bool is_six = address_.find(':') != std::string::npos;
  return "http://" + (is_six ? "[" + address_ + "]" : address_) + ":" + port_;
}

void Listener::Run(const Handler& handler, int timeout, const std::stop_token& stop,
                   const std::function<void()>& on_ready) const {
  if (listen(socket_.number(), SOMAXCONN) != 0) throw SystemFailure("cannot listen at " + url());
  on_ready();
  Clients clients(handler, timeout, stop);
  while (!stop.stop_requested()) clients.Watch(socket_.number());
  shutdown(socket_.number(), SHUT_RDWR);
  while (!clients.empty()) clients.Watch(-1);
}

}  // namespace isofuse::tools::server
