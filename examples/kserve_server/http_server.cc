#include "http_server.h"

#include <poll.h>
#include <zlib.h>

#include <atomic>
#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>
#include <charconv>
#include <chrono>
#include <csignal>
#include <iostream>
#include <regex>
#include <thread>

#include "tensor_json.h"

namespace kserve {
namespace {

namespace http = boost::beast::http;
using boost::asio::ip::tcp;
using boost::system::error_code;
using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)
using Clock = std::chrono::steady_clock;
using Parser = http::request_parser<http::buffer_body>;

constexpr int kMaxConnections = 1000;
constexpr size_t kMaxHeadBytes = 64 << 10;
constexpr size_t kMaxPathBytes = 8 << 10;
constexpr size_t kPieceBytes = 64 << 10;
constexpr auto kIdleTime = 120s;
constexpr auto kStallTime = 30s;  // In the middle of a request or a response

std::atomic<bool> stopping = false;
std::atomic<int> connections = 0;

// An idle client gives way to a shutdown, and to others that wait for a connection.
bool MayStayOpen() { return !stopping && connections < kMaxConnections; }

bool Poll(auto& socket, int16_t events, std::chrono::milliseconds patience) {
  pollfd wanted = {.fd = socket.native_handle(), .events = events};
  return TEMP_FAILURE_RETRY(poll(&wanted, 1, patience.count())) > 0;
}

std::string DecodePath(const std::string& target) {
  std::string path;
  for (size_t i = 0; i < target.size() && target[i] != '?'; ++i) {
    uint8_t byte = 0;
    const bool escaped =
        target[i] == '%' && i + 2 < target.size() &&
        std::from_chars(&target[i + 1], &target[i + 3], byte, 16).ptr == &target[i + 3];
    path += escaped ? static_cast<char>(byte) : target[i];
    if (escaped) i += 2;
  }
  return path;
}

// HTTP libraries list all that they can decode, whether or not their user wants it. A client that
// does want compression names the one encoding, as Triton's do.
void CompressIfAsked(const std::string& accepted, Response& response) {
  static const std::regex kOneName(R"((gzip|deflate)\s*(;\s*q=([0-9.]{1,5}))?)", std::regex::icase);
  std::smatch match;
  if (accepted.size() > 32 || !std::regex_match(accepted, match, kOneName)) return;
  if (match[3].matched && std::strtod(match.str(3).c_str(), nullptr) == 0) return;
  if (response.body.size() > 1 << 30) return;
  const bool gzip = match.length(1) == 4;
  std::string packed(compressBound(response.body.size()) + 32, '\0');  // With gzip's framing
  z_stream stream = {.next_in = reinterpret_cast<Bytef*>(response.body.data()),
                     .avail_in = static_cast<uInt>(response.body.size()),
                     .next_out = reinterpret_cast<Bytef*>(packed.data()),
                     .avail_out = static_cast<uInt>(packed.size())};
  const std::unique_ptr<z_stream, decltype(&deflateEnd)> end(&stream, deflateEnd);
  deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + (gzip ? 16 : 0), 8, 0);
  if (deflate(&stream, Z_FINISH) != Z_STREAM_END) return;
  packed.resize(stream.total_out);
  response.body = std::move(packed);
  response.headers["Content-Encoding"] = gzip ? "gzip" : "deflate";
}

// Appends to `body` what `packed` holds, but stops once `body` is longer than `limit`.
void Decompress(std::string& packed, size_t limit, std::string& body) {
  z_stream stream = {.next_in = reinterpret_cast<Bytef*>(packed.data()),
                     .avail_in = static_cast<uInt>(packed.size())};
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> end(&stream, inflateEnd);
  int status = inflateInit2(&stream, MAX_WBITS + 32);  // It tells gzip from deflate by itself.
  while (status != Z_STREAM_END && body.size() <= limit) {
    if (status != Z_OK) throw HttpError(400, "the request's body is badly encoded");
    char piece[kPieceBytes];
    stream.next_out = reinterpret_cast<Bytef*>(piece);
    stream.avail_out = kPieceBytes;
    status = inflate(&stream, Z_NO_FLUSH);
    body.append(piece, kPieceBytes - stream.avail_out);
  }
}

Response ErrorResponse(int status, std::string_view message) {
  // The message may quote the request, so it is cut short.
  Response response = {.body = ToText({{"error", message.substr(0, 4096)}}), .status = status};
  if (status == 405) response.headers["Allow"] = "GET, HEAD, POST";
  return response;
}

class Connection {
 public:
  Connection(tcp::socket socket, const HttpService& service)
      : socket_(std::move(socket)), service_(service) {}

  void Serve() try {
    socket_.non_blocking(true);
    socket_.set_option(tcp::no_delay(true));
    unread_.reserve(kPieceBytes);
    while (AwaitRequest() && ServeRequest()) {
    }
    // Closing with unread data resets the connection, and the client may then lose the response.
    socket_.shutdown(tcp::socket::shutdown_send);
    for (const auto end = Clock::now() + 5s; Clock::now() < end && Poll(socket_, POLLIN, 500ms);) {
      unread_.clear();
      socket_.read_some(unread_.prepare(kPieceBytes));
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the client has left.
  }

 private:
  // Beast's synchronous calls have no timeout, so the socket never blocks, and this does the
  // waiting. It repeats `step` until it has ended, or the client has stalled.
  error_code Await(int16_t events, auto step) {
    error_code error;
    step(error);
    while (error == boost::asio::error::would_block && Poll(socket_, events, kStallTime)) {
      step(error);
    }
    return error;
  }

  bool AwaitRequest() {
    const auto end = Clock::now() + kIdleTime;
    while (unread_.size() == 0 && !Poll(socket_, POLLIN, 500ms)) {
      if (!MayStayOpen() || Clock::now() > end) return false;
    }
    return true;
  }

  // Returns whether the connection can take another.
  bool ServeRequest() {
    Parser parser;
    Response response = Answer(parser);
    if (!parser.got_some()) return false;
    const auto& head = parser.get();
    if (response.compress_if_asked) CompressIfAsked(std::string(head["Accept-Encoding"]), response);
    http::response<http::string_body> message(static_cast<http::status>(response.status),
                                              head.version(), std::move(response.body));
    for (const auto& [name, value] : response.headers) message.set(name, value);
    message.keep_alive(parser.is_done() && parser.keep_alive() && !HasOddFraming(parser) &&
                       MayStayOpen());
    message.prepare_payload();
    if (head.method() == http::verb::head) message.body().clear();
    return Send(message) && message.keep_alive();
  }

  bool Send(const http::response<http::string_body>& message) {
    http::response_serializer<http::string_body> serializer(message);
    return !Await(POLLOUT, [&](error_code& error) { http::write(socket_, serializer, error); });
  }

  Response Answer(Parser& parser) try {
    ReadHead(parser);
    const auto& head = parser.get();
    const std::string method(head.method() == http::verb::head ? "GET" : head.method_string());
    if (head.target().size() > kMaxPathBytes) throw HttpError(414, "the path is too long");
    if (method != "GET" && method != "POST") {
      throw HttpError(405, "the protocol has no " + method + " requests");
    }
    const auto header = [&](const char* name) {
      return head.count(name) > 0 ? std::optional(std::string(head[name])) : std::nullopt;
    };
    return service_.answer({method, DecodePath(std::string(head.target())), header,
                            [&](std::string& body) { ReadBody(parser, body); }});
  } catch (const HttpError& error) {
    return ErrorResponse(error.status, error.what());
  } catch (const std::bad_alloc&) {
    return ErrorResponse(503, "the server is out of memory");
  } catch (const std::exception& error) {
    return ErrorResponse(500, error.what());
  }

  // Nothing then says where the body ends.
  static bool HasOddFraming(const Parser& parser) {
    return parser.get().count("Transfer-Encoding") > 0 && !parser.chunked();
  }

  HttpError TooLarge() const {
    return {413, "the request has more than " + std::to_string(service_.max_body_bytes) +
                     " bytes, which is the server's --max-request-bytes"};
  }

  void ReadHead(Parser& parser) {
    parser.header_limit(kMaxHeadBytes);
    parser.body_limit(UINT64_MAX);  // A request for no route is refused as such, whatever its size.
    size_t bytes = 0;
    const error_code failure = Await(POLLIN, [&](error_code& error) {
      bytes += http::read_header(socket_, unread_, parser, error);
      if (bytes > kMaxHeadBytes) error = http::error::header_limit;
    });
    if (failure == http::error::bad_content_length) {
      const std::regex beyond_64_bits(R"(content-length: {0,8}\d{20})", std::regex::icase);
      const auto* text = static_cast<const char*>(unread_.data().data());
      if (std::regex_search(text, text + unread_.size(), beyond_64_bits)) throw TooLarge();
    }
    if (failure) throw HttpError(400, "the request's head is malformed: " + failure.message());
    if (HasOddFraming(parser)) throw HttpError(400, "Transfer-Encoding must be chunked");
  }

  void ReadBody(Parser& parser, std::string& body) {
    const auto encoding = parser.get()["Content-Encoding"];
    const bool compressed = encoding == "gzip" || encoding == "deflate";
    if (!compressed && !encoding.empty() && encoding != "identity") {
      throw HttpError(415,
                      "Content-Encoding must be gzip or deflate, not " + std::string(encoding));
    }
    if (parser.content_length().value_or(0) > service_.max_body_bytes) throw TooLarge();
    if (parser.get()["Expect"] == "100-continue") Send({http::status::continue_, 11});

    const size_t limit = body.size() + service_.max_body_bytes;
    std::string packed;
    std::string& received = compressed ? packed : body;
    while (!parser.is_done()) {
      char piece[kPieceBytes];
      parser.get().body() = {.data = piece, .size = kPieceBytes};
      const error_code failure =
          Await(POLLIN, [&](error_code& error) { http::read(socket_, unread_, parser, error); });
      if (failure && failure != http::error::need_buffer) {
        throw HttpError(400, "the request's body is cut short or badly encoded");
      }
      received.append(piece, kPieceBytes - parser.get().body().size);
      if (received.size() > limit) throw TooLarge();
    }
    if (compressed) Decompress(packed, limit, body);
    if (body.size() > limit) throw TooLarge();
  }

  tcp::socket socket_;
  const HttpService& service_;
  boost::beast::flat_buffer unread_{kMaxHeadBytes + kPieceBytes};
};

tcp::acceptor Listen(boost::asio::io_context& io, const HttpService& service) try {
  return {io, tcp::resolver(io).resolve(service.host, std::to_string(service.port))->endpoint()};
} catch (const boost::system::system_error& error) {
  throw std::runtime_error("cannot listen on " + service.host + ":" + std::to_string(service.port) +
                           ": " + error.code().message());
}

// False if the client has left, or the system has no thread or descriptor to spare just now.
bool Accept(tcp::acceptor& acceptor, const HttpService& service) try {
  ++connections;
  std::thread([&service, socket = acceptor.accept()]() mutable {
    Connection(std::move(socket), service).Serve();
    --connections;
  }).detach();
  return true;
} catch (const std::exception&) {
  --connections;
  return false;
}

bool ConnectionsEndWithin(std::chrono::seconds patience) {
  const auto end = Clock::now() + patience;
  while (connections > 0 && Clock::now() < end) std::this_thread::sleep_for(10ms);
  return connections == 0;
}

}  // namespace

void ServeHttp(const HttpService& service) {
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, [](int) { stopping = true; });
  boost::asio::io_context io;
  tcp::acceptor acceptor = Listen(io, service);
  acceptor.non_blocking(true);
  std::cout << "listening on " << service.host << ":" << acceptor.local_endpoint().port() << '\n'
            << std::flush;
  while (!stopping) {
    if (!Poll(acceptor, POLLIN, 100ms)) continue;
    if (!MayStayOpen() || !Accept(acceptor, service)) std::this_thread::sleep_for(10ms);
  }
  acceptor.close();
  if (!ConnectionsEndWithin(10s)) service.cancel();
  if (!ConnectionsEndWithin(2s)) std::_Exit(0);  // A client has stalled.
}

}  // namespace kserve
