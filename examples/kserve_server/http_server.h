// cpp-httplib's server, with what it needs to be left running: a thread for each connection, so
// that idle clients hold up nobody, and a bound on all that a request can make it keep.
#ifndef KSERVE_SERVER_HTTP_SERVER_H_
#define KSERVE_SERVER_HTTP_SERVER_H_

#include <httplib.h>

#include <atomic>
#include <cstddef>
#include <string>

namespace kserve {

class HttpServer : public httplib::Server {
 public:
  explicit HttpServer(size_t max_body_bytes);

  // Returns the port, which the system picks if `port` is 0. Throws if it cannot listen there.
  int Bind(const std::string& host, int port);

  // Appends the request's body, decompressed, or throws an HttpError. Every POST needs a handler
  // that takes a ContentReader, since the library would otherwise decompress without a bound.
  void ReadBody(const httplib::Request& request, const httplib::ContentReader& reader,
                std::string& body) const;

 private:
  bool process_and_close_socket(socket_t socket) override;

  const size_t max_body_bytes_;
  std::atomic<int> connections_ = 0;
};

// For a handler. Compresses the body if the request's Accept-Encoding names just gzip or just
// deflate. No other response is compressed: Triton's asyncio client could not read it.
void CompressIfAsked(httplib::Response& response);

}  // namespace kserve

#endif  // KSERVE_SERVER_HTTP_SERVER_H_
