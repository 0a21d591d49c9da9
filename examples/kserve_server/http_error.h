#ifndef KSERVE_SERVER_HTTP_ERROR_H_
#define KSERVE_SERVER_HTTP_ERROR_H_

#include <stdexcept>
#include <string>

namespace kserve {

// Ends a request with this status and {"error": message}.
struct HttpError : std::runtime_error {
  HttpError(int http_status, const std::string& message)
      : runtime_error(message), status(http_status) {}
  int status;
};

}  // namespace kserve

#endif  // KSERVE_SERVER_HTTP_ERROR_H_
