#include "http_server.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <functional>
#include <regex>
#include <system_error>
#include <thread>

#include "http_error.h"

namespace kserve {
namespace {

using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)
using Clock = std::chrono::steady_clock;

constexpr int kMaxConnections = 1000;  // The library takes no descriptor above 1,023.
constexpr size_t kMaxHeadBytes = 64 << 10;
constexpr auto kIdleTime = 120s;
constexpr auto kStallTime = 30s;  // In the middle of a request or a response

// About the request that this thread is serving.
thread_local struct Exchange {
  bool read_whole = false;  // If not, the next request cannot be found, so the connection ends.
  std::string encoding;     // That the client asks for: "gzip", "deflate" or empty
} exchange;

// A socket from which the library may read only as much as it is allowed.
class Connection final : public httplib::Stream {
 public:
  explicit Connection(int socket) : socket_(socket) {}
  ~Connection() override { close(socket_); }

  void Allow(size_t bytes) { allowed_ = bytes; }

  // Closing with unread data resets the connection, and the client may then lose the response.
  void Drain() {
    shutdown(socket_, SHUT_WR);
    const auto end = Clock::now() + 5s;
    while (Clock::now() < end && Poll() && recv(socket_, buffer_.data(), buffer_.size(), 0) > 0) {
    }
  }

  bool is_readable() const override { return !unread_.empty() || Poll(); }
  bool is_writable() const override { return true; }
  ssize_t read(char* data, size_t size) override {
    if (allowed_ == 0) return -1;
    while (unread_.empty()) {
      const ssize_t received = recv(socket_, buffer_.data(), buffer_.size(), 0);
      if (received < 0 && errno == EINTR) continue;
      if (received <= 0) return received;
      unread_ = {buffer_.data(), static_cast<size_t>(received)};
    }
    size = unread_.copy(data, std::min(size, allowed_));
    unread_.remove_prefix(size);
    allowed_ -= size;
    return size;
  }
  ssize_t write(const char* data, size_t size) override {
    return TEMP_FAILURE_RETRY(send(socket_, data, size, MSG_NOSIGNAL));
  }
  void get_remote_ip_and_port(std::string&, int&) const override {}
  void get_local_ip_and_port(std::string&, int&) const override {}
  socket_t socket() const override { return socket_; }

 private:
  bool Poll() const {
    pollfd wanted = {.fd = socket_, .events = POLLIN};
    return poll(&wanted, 1, /*milliseconds=*/500) > 0;
  }

  const int socket_;
  size_t allowed_ = 0;
  std::array<char, 64 << 10> buffer_;
  std::string_view unread_;
};

class ThreadPerConnection final : public httplib::TaskQueue {
 public:
  explicit ThreadPerConnection(std::atomic<int>& count) : count_(count) {}

  void enqueue(std::function<void()> serve) override {
    while (count_ >= kMaxConnections || !Start(serve)) std::this_thread::sleep_for(10ms);
  }
  void shutdown() override {
    while (count_ > 0) std::this_thread::sleep_for(10ms);
  }

 private:
  bool Start(const std::function<void()>& serve) try {
    ++count_;
    std::thread([serve, &count = count_] { serve(), --count; }).detach();
    return true;
  } catch (const std::exception&) {  // The system has no thread to spare just now.
    --count_;
    return false;
  }

  std::atomic<int>& count_;
};

// HTTP libraries list all that they can decode, whether or not their user wants it. A client that
// does want compression names the one encoding, as Triton's do.
std::string EncodingAskedFor(const std::string& header) {
  static const std::regex kOneName(R"((gzip|deflate)\s*(;\s*q=([0-9.]{1,5}))?)", std::regex::icase);
  std::smatch match;
  if (header.size() > 32 || !std::regex_match(header, match, kOneName)) return "";
  if (match[3].matched && std::strtod(match.str(3).c_str(), nullptr) == 0) return "";
  return match.length(1) == 4 ? "gzip" : "deflate";
}

// Takes out the headers that the library would act on: it would parse forms, repeat the response
// for each range, and compress all JSON, slowly.
void Prepare(httplib::Request& request) {
  exchange.encoding = EncodingAskedFor(request.get_header_value("Accept-Encoding"));
  request.headers.erase("Accept-Encoding");
  request.headers.erase("Content-Type");
  request.ranges.clear();
  if (!request.has_header("Transfer-Encoding")) {
    if (!request.has_header("Content-Length")) request.set_header("Content-Length", "0");
    exchange.read_whole = request.get_header_value("Content-Length") == "0";
  }
}

}  // namespace

void CompressIfAsked(httplib::Response& response) {
  const std::string& encoding = exchange.encoding;
  if (encoding.empty() || response.body.size() > 1 << 30) return;
  std::string packed(compressBound(response.body.size()) + 32, '\0');  // With gzip's framing
  z_stream stream = {.next_in = reinterpret_cast<Bytef*>(response.body.data()),
                     .avail_in = static_cast<uInt>(response.body.size()),
                     .next_out = reinterpret_cast<Bytef*>(packed.data()),
                     .avail_out = static_cast<uInt>(packed.size())};
  const int format = encoding == "gzip" ? MAX_WBITS + 16 : MAX_WBITS;
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, format, 8, Z_DEFAULT_STRATEGY) != Z_OK)
    return;
  const bool done = deflate(&stream, Z_FINISH) == Z_STREAM_END;
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  if (!done) return;
  response.body = std::move(packed);
  response.set_header("Content-Encoding", encoding);
}

HttpServer::HttpServer(size_t max_body_bytes) : max_body_bytes_(max_body_bytes) {
  new_task_queue = [this] { return new ThreadPerConnection(connections_); };
  set_tcp_nodelay(true);
  set_read_timeout(kStallTime);
  set_write_timeout(kStallTime);
  // With the default, SO_REUSEPORT, a second server on the port would take half of the requests.
  set_socket_options([](socket_t socket) {
    const int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  });
  set_pre_routing_handler([](const httplib::Request& request, httplib::Response& response) {
    if (request.method == "GET" || request.method == "HEAD" || request.method == "POST") {
      return HandlerResponse::Unhandled;
    }
    response.set_header("Allow", "GET, HEAD, POST");
    throw HttpError(405, "the protocol has no " + request.method + " requests");
  });
  set_post_routing_handler([this](const httplib::Request&, httplib::Response& response) {
    response.headers.erase("Keep-Alive");
    if (svr_sock_ == INVALID_SOCKET || connections_ >= kMaxConnections) exchange.read_whole = false;
    if (!exchange.read_whole && !response.has_header("Connection")) {
      response.set_header("Connection", "close");
    }
  });
}

int HttpServer::Bind(const std::string& host, int port) {
  errno = EADDRNOTAVAIL;  // For a host name that is not found
  const int bound = port == 0 ? bind_to_any_port(host) : bind_to_port(host, port) ? port : -1;
  // The library's own backlog is 5, which makes a burst of new clients wait for seconds.
  if (bound < 0 || ::listen(svr_sock_, SOMAXCONN) != 0) {
    throw std::system_error(errno, std::generic_category(),
                            "cannot listen on " + host + ":" + std::to_string(port));
  }
  return bound;
}

void HttpServer::ReadBody(const httplib::Request& request, const httplib::ContentReader& reader,
                          std::string& body) const {
  const std::string encoding = request.get_header_value("Content-Encoding");
  if (!encoding.empty() && encoding != "identity" && encoding != "gzip" && encoding != "deflate") {
    throw HttpError(415, "Content-Encoding must be gzip or deflate, not " + encoding);
  }
  const std::string length = request.get_header_value("Content-Length");
  if (length.find_first_not_of("0123456789") != std::string::npos ||
      request.get_header_value_count("Content-Length") +
              request.get_header_value_count("Transfer-Encoding") !=
          1) {
    throw HttpError(400, "a request needs either one Content-Length, a number, or chunks");
  }
  const size_t limit = body.size() + max_body_bytes_;
  bool too_big = std::strtoull(length.c_str(), nullptr, 10) > max_body_bytes_;
  exchange.read_whole = !too_big && reader([&](const char* data, size_t size) {
    too_big = size > limit - body.size();
    if (!too_big) body.append(data, size);
    return !too_big;
  });
  if (too_big) {
    throw HttpError(413, "the request has more than " + std::to_string(max_body_bytes_) +
                             " bytes, which is the server's --max-request-bytes");
  }
  if (!exchange.read_whole)
    throw HttpError(400, "the request's body is cut short or badly encoded");
}

bool HttpServer::process_and_close_socket(socket_t socket) try {
  Connection connection(socket);
  for (bool closed = false; !closed;) {
    // An idle client gives way to a shutdown, and to others that wait for a connection.
    for (const auto end = Clock::now() + kIdleTime; !connection.is_readable();) {
      if (svr_sock_ == INVALID_SOCKET || connections_ >= kMaxConnections || Clock::now() > end) {
        return true;
      }
    }
    exchange = {};
    connection.Allow(kMaxHeadBytes);
    const auto after_head = [&](httplib::Request& request) {
      connection.Allow(2 * max_body_bytes_ + kMaxHeadBytes);  // Chunks have framing.
      Prepare(request);
    };
    if (!process_request(connection, false, closed, after_head) || !exchange.read_whole) break;
  }
  connection.Drain();
  return true;
} catch (const std::exception&) {  // Out of memory, outside of a handler
  return false;
}

}  // namespace kserve
