// The only file that includes Boost.Beast, which compiles slowly.
#include "tools/server/connection.h"

#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/chunk_encode.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <limits>
#include <optional>
#include <sstream>

#include "absl/strings/str_format.h"
#include "tools/common/console.h"
#include "tools/server/api_error.h"
#include "tools/server/timed_socket.h"

namespace isofuse::tools::server {
namespace {

namespace http = boost::beast::http;

constexpr size_t kMaxHeaderBytes = size_t{16} << 10;

std::string Serialise(const http::response_header<>& header) {
  std::ostringstream text;
  text << header;
  return text.str();
}

std::string Chunk(const std::string& bytes) {
  return boost::beast::buffers_to_string(http::make_chunk(boost::asio::buffer(bytes)));
}

// What outlasts a request.
struct Line {
  TimedSocket socket;
  std::chrono::seconds timeout;
  const std::stop_token& gone;
  const std::stop_token& draining;
  boost::beast::flat_buffer unparsed;
};

class HttpExchange : public Exchange {
 public:
  explicit HttpExchange(Line& line) : line_(line) {
    parser_.header_limit(kMaxHeaderBytes);
    parser_.body_limit(std::numeric_limits<uint64_t>::max());  // ReadBody has its own.
  }

  std::string method() const override { return std::string(request().method_string()); }

  std::string path() const override {
    return std::string(request().target().substr(0, request().target().find('?')));
  }

  std::string Header(const std::string& name) const override {
    std::string values;
    for (auto [field, end] = request().equal_range(name); field != end; ++field) {
      values.append(values.empty() ? "" : ",").append(field->value().data(), field->value().size());
    }
    return values;
  }

  std::stop_token gone() const override { return line_.gone; }

  void ReadHeaders() {
    line_.socket.Allow(line_.timeout);
    while (!parser_.is_header_done()) ParseSome();
  }

  std::string ReadBody(size_t max_bytes) override {
    const auto check = [&](uint64_t bytes) {
      if (bytes <= max_bytes) return;
      throw ApiError(413, absl::StrFormat("the body is larger than %d MiB", max_bytes >> 20));
    };
    check(parser_.content_length().value_or(0));
    if (boost::beast::iequals(Header("Expect"), "100-continue")) {
      Write("HTTP/1.1 100 Continue\r\n\r\n");
    }
    line_.socket.Allow(line_.timeout);
    std::string& body = parser_.get().body();
    for (; !parser_.is_done(); check(body.size())) ParseSome();
    return std::move(body);
  }

  void SetHeader(const std::string& name, const std::string& value) override {
    response_.set(name, value);
  }

  void Respond(int status, const std::string& type, std::string_view body) override {
    response_.content_length(body.size());
    const std::string header = Begin(status, type);
    Write(method() == "HEAD" ? header : header + std::string(body));
  }

  void SendEvent(const std::string& line) override {
    if (!streaming_) {
      streaming_ = true;
      response_.chunked(request().version() >= 11);
      Write(Begin(200, "text/event-stream"));
    }
    const std::string event = "data: " + line + "\n";
    Write(response_.chunked() ? Chunk(event) : event);
  }

  void Fail(const ApiError& error) {
    if (streaming_) return SendEvent(error.Body().Line());
    if (status() == 0) Respond(error.status(), "application/json", error.Body().Line());
  }

  // Returns whether another request may follow.
  bool Finish() {
    if (response_.chunked()) Write(boost::beast::buffers_to_string(http::make_chunk_last()));
    return response_.keep_alive();
  }

  bool has_headers() const { return parser_.is_header_done(); }
  int status() const { return status_; }

 private:
  const http::request<http::string_body>& request() const { return parser_.get(); }

  void ParseSome() {
    constexpr size_t kReadBytes = size_t{64} << 10;
    boost::beast::flat_buffer& unparsed = line_.unparsed;
    boost::beast::error_code error = http::error::need_more;
    if (unparsed.size() > 0) {
      error = {};
      unparsed.consume(parser_.put(unparsed.data(), error));
    }
    if (!error) return;
    if (error != http::error::need_more && error != http::error::header_limit) {
      throw ApiError(400, "not valid HTTP: " + error.message());
    }
    // The parser's own limit leaves out the lines of a chunked body.
    if (error == http::error::header_limit || unparsed.size() > kMaxHeaderBytes) {
      throw ApiError(431, absl::StrFormat("the headers are over %d KiB", kMaxHeaderBytes >> 10));
    }
    const size_t count =
        line_.socket.Read({static_cast<char*>(unparsed.prepare(kReadBytes).data()), kReadBytes});
    if (count == 0) throw ApiError(400, "the request ends early");
    unparsed.commit(count);
  }

  std::string Begin(int status, const std::string& type) {
    response_.result(status_ = status);
    response_.set(http::field::content_type, type);
    response_.set(http::field::cache_control, "no-store");
    response_.set("X-Content-Type-Options", "nosniff");
    if (status == 429) response_.set(http::field::retry_after, "1");
    response_.keep_alive(parser_.is_done() && parser_.keep_alive() && request().version() >= 11 &&
                         !line_.draining.stop_requested());
    return Serialise(response_.base());
  }

  void Write(std::string_view bytes) {
    line_.socket.Allow(line_.timeout);
    line_.socket.Write(bytes);
  }

  Line& line_;
  http::request_parser<http::string_body> parser_;
  http::response<http::string_body> response_;
  int status_ = 0;
  bool streaming_ = false;
};

bool AwaitRequest(Line& line) {
  constexpr std::chrono::milliseconds kTick(100);
  for (auto left = std::chrono::milliseconds(line.timeout); left.count() > 0; left -= kTick) {
    line.socket.Allow(kTick);
    if (line.unparsed.size() > 0) return true;
    if (line.socket.AwaitInput()) {
      line.socket.Allow(line.timeout);
      line.unparsed.commit(
          line.socket.Read({static_cast<char*>(line.unparsed.prepare(1).data()), 1}));
      return line.unparsed.size() > 0;
    }
    if (line.draining.stop_requested()) break;
  }
  return false;
}

// Returns whether another request may follow.
bool AnswerRequest(Line& line, const Handler& handler) {
  const Stopwatch stopwatch;
  HttpExchange exchange(line);
  std::optional<ApiError> error;
  try {
    exchange.ReadHeaders();
    handler.answer(exchange);
  } catch (const std::exception& exception) {
    error = ApiError::From(exception);
  }
  handler.report(exchange.has_headers() ? &exchange : nullptr,
                 error ? error->status() : exchange.status(), stopwatch.seconds());
  if (error) exchange.Fail(*error);
  if (exchange.Finish()) return true;
  line.socket.Linger();
  return false;
}

}  // namespace

void ServeConnection(int socket, const Handler& handler, int timeout, const std::stop_token& gone,
                     const std::stop_token& draining) {
  Line line = {TimedSocket(socket), std::chrono::seconds(timeout), gone, draining};
  while (AwaitRequest(line) && AnswerRequest(line, handler)) continue;
}

void TurnAway(int socket) {
  const std::stop_token never;
  Line line = {TimedSocket(socket), {}, never, never};
  HttpExchange(line).Fail(ApiError(429, "the server has too many connections"));
}

}  // namespace isofuse::tools::server
