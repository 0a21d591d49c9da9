// An HTTP/1.1 server on Boost.Beast. Each connection has a thread, so that idle clients hold up
// nobody, and there is a bound on all that a request can make it keep.
#ifndef KSERVE_SERVER_HTTP_SERVER_H_
#define KSERVE_SERVER_HTTP_SERVER_H_

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>

namespace kserve {

// Ends a request with this status and {"error": message}.
struct HttpError : std::runtime_error {
  HttpError(int http_status, const std::string& message)
      : runtime_error(message), status(http_status) {}
  int status;
};

struct Request {
  std::string method;  // GET or POST. A HEAD request is answered as a GET, without the body.
  std::string path;    // Decoded, and without its query
  std::function<std::optional<std::string>(const char* name)> header;
  // Appends the body, decompressed, or throws an HttpError. An unread body ends the connection.
  std::function<void(std::string& body)> read_body;
};

struct Response {
  std::string body;
  std::map<std::string, std::string> headers = {{"Content-Type", "application/json"}};
  bool compress_if_asked = false;
  int status = 200;
};

struct HttpService {
  std::string host;
  int port = 0;  // With 0, the system picks one.
  size_t max_body_bytes = 0;
  std::function<Response(const Request&)> answer;  // Many threads call it at once.
  std::function<void()> cancel;                    // Makes the answers under way end soon.
};

// Prints where it listens, and serves until SIGINT or SIGTERM. Throws if it cannot listen.
void ServeHttp(const HttpService& service);

}  // namespace kserve

#endif  // KSERVE_SERVER_HTTP_SERVER_H_
