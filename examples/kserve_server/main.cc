// Serves compiled models over the Open Inference Protocol (KServe v2). See README.md.
#include <charconv>
#include <chrono>
#include <climits>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <future>
#include <iostream>
#include <map>
#include <pliant/runtime.hpp>
#include <string>
#include <vector>

#include "http_error.h"
#include "http_server.h"
#include "inference.h"

namespace kserve {
namespace {

using httplib::ContentReader;
using httplib::Request;
using httplib::Response;
using Models = std::map<std::string, pliant::Model>;

constexpr char kUsage[] = R"(usage: kserve_server [FLAG...] NAME=FILE.pliant...

  --host HOST                The address to listen on. The default is 127.0.0.1.
  --port N                   The default is 8000. With 0, the system picks one.
  --threads N                The size of the pool that the models share. The default is all CPUs.
  --memory-limit BYTES       The most that one call may need. The default is all memory.
  --max-request-bytes BYTES  The largest body, once decompressed. The default is 64M.

BYTES may end in K, M, G or T.
)";
constexpr char kJsonLength[] = "Inference-Header-Content-Length";

struct Flags {
  std::string host = "127.0.0.1";
  int port = 8000;
  int threads = 0;
  int64_t memory_limit = 0;
  int64_t max_request_bytes = 64 << 20;
  std::map<std::string, std::string> files;  // By the model's name
};

// A number from 0 to `max`. The Nth letter of `units` after it multiplies it by 1024^N.
int64_t ParseNumber(const std::string& what, const std::string& text, int64_t max,
                    std::string_view units = "") {
  const size_t power = text.empty() ? 0 : units.find(text.back()) + 1;
  const char* end = text.data() + text.size() - (power > 0);
  int64_t number = -1;
  if (std::from_chars(text.data(), end, number).ptr != end || number < 0 ||
      number > max >> (10 * power)) {
    throw HttpError(400, what + " must be a number from 0 to " + std::to_string(max));
  }
  return number << (10 * power);
}

Flags ParseFlags(const std::vector<std::string>& words) {
  Flags flags;
  for (size_t i = 0; i < words.size(); ++i) {
    const size_t equals = words[i].find('=');
    const std::string key = words[i].substr(0, equals);
    std::string value = equals == std::string::npos ? "" : words[i].substr(equals + 1);
    if (key.starts_with("--") && key == words[i] && i + 1 < words.size()) value = words[++i];

    if (key == "--host" && !value.empty()) {
      flags.host = value;
    } else if (key == "--port") {
      flags.port = ParseNumber(key, value, 65535);
    } else if (key == "--threads") {
      flags.threads = ParseNumber(key, value, INT_MAX);
    } else if (key == "--memory-limit") {
      flags.memory_limit = ParseNumber(key, value, INT64_MAX, "KMGT");
    } else if (key == "--max-request-bytes") {
      flags.max_request_bytes = ParseNumber(key, value, int64_t{1} << 40, "KMGT");
    } else if (key.empty() || key[0] == '-' || key.find('/') != key.npos || value.empty()) {
      throw std::invalid_argument("'" + key + "' is neither a flag with its value nor NAME=FILE");
    } else if (!flags.files.emplace(key, value).second) {
      throw std::invalid_argument("two models are called '" + key + "'");
    }
  }
  if (flags.files.empty()) throw std::invalid_argument("no model is given");
  return flags;
}

void Reply(Response& response, const Json& value, int status = 200) {
  response.status = status;
  response.set_content(ToText(value), "application/json");
}

int HttpStatus(PliantCode code) {
  if (code == PLIANT_INVALID_ARGUMENT || code == PLIANT_NOT_FOUND) return 400;
  if (code == PLIANT_OUT_OF_RANGE) return 400;
  if (code == PLIANT_RESOURCE_EXHAUSTED) return 413;
  if (code == PLIANT_CANCELLED) return 503;
  return code == PLIANT_DEADLINE_EXCEEDED ? 504 : 500;
}

void ReplyWithError(const Request&, Response& response, const std::exception_ptr& thrown) {
  const auto fail = [&](int status, std::string_view message) {
    Reply(response, {{"error", message.substr(0, 4096)}}, status);  // It may quote the request.
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const HttpError& error) {
    fail(error.status, error.what());
  } catch (const pliant::Error& error) {
    fail(HttpStatus(error.code()), error.what());
  } catch (const std::bad_alloc&) {
    fail(503, "the server is out of memory");
  } catch (const std::exception& error) {
    fail(500, error.what());
  }
}

// For the errors that the HTTP library finds itself.
HttpServer::HandlerResponse ExplainStatus(const Request& request, Response& response) {
  if (!response.body.empty()) return HttpServer::HandlerResponse::Unhandled;
  const std::string message = response.status == 404
                                  ? "there is no route " + request.method + " " + request.path
                                  : "the request line or the headers are malformed or too long";
  Reply(response, {{"error", message}}, response.status);
  return HttpServer::HandlerResponse::Handled;
}

const Models::value_type& FindModel(const Models& models, const Request& request) {
  const std::string name = request.matches[1];
  const auto found = models.find(name);
  if (found == models.end()) throw HttpError(404, "there is no model '" + name + "'");
  if (request.matches[2].matched && request.matches[2] != kModelVersion) {
    throw HttpError(404, "model '" + name + "' has only version " + kModelVersion);
  }
  return *found;
}

void ServeInference(const HttpServer& server, const Models& models,
                    const pliant::Cancellation& cancellation, const Request& request,
                    Response& response, const ContentReader& reader) {
  std::optional<size_t> json_bytes;
  if (request.has_header(kJsonLength)) {
    json_bytes = ParseNumber(kJsonLength, request.get_header_value(kJsonLength), INT64_MAX);
  }
  // Padding in front aligns what follows the JSON, so that the model can read it in place.
  const size_t padding = -json_bytes.value_or(0) % alignof(std::max_align_t);
  std::string buffer(padding, ' ');
  server.ReadBody(request, reader, buffer);
  const std::string_view body = std::string_view(buffer).substr(padding);
  const size_t split = json_bytes.value_or(body.size());
  if (split > body.size()) throw HttpError(400, std::string(kJsonLength) + " exceeds the body");

  const auto& [name, model] = FindModel(models, request);
  InferResponse result =
      json_bytes == 0 ? InferRaw(name, model, body, cancellation)
                      : Infer(name, model, body.substr(0, split), body.substr(split), cancellation);
  response.body = std::move(result.body);
  response.set_header("Content-Type",
                      result.json_bytes ? "application/octet-stream" : "application/json");
  if (result.json_bytes) response.set_header(kJsonLength, std::to_string(*result.json_bytes));
  // Floats hardly shrink, and take longer to compress than to send.
  if (result.float_bytes < response.body.size() / 2) CompressIfAsked(response);
}

void AddRoutes(HttpServer& server, const Models& models, const pliant::Cancellation& cancellation) {
  server.Get("/v2/?", [](const Request&, Response& response) {
    Reply(response, {{"name", "pliant"},
                     {"version", PliantVersion()},
                     {"extensions", Json::array({"binary_tensor_data"})}});
  });
  // The models are loaded before the port is opened, so whatever is live is ready.
  server.Get("/v2/health/(live|ready)", [](const Request& request, Response& response) {
    Reply(response, {{request.matches[1].str(), true}});
  });
  const std::string model_path = "/v2/models/([^/]+)(?:/versions/([^/]+))?";
  server.Get(model_path, [&](const Request& request, Response& response) {
    const auto& [name, model] = FindModel(models, request);
    Reply(response, ModelMetadata(name, model));
  });
  server.Get(model_path + "/ready", [&](const Request& request, Response& response) {
    Reply(response, {{"name", FindModel(models, request).first}, {"ready", true}});
  });
  server.Post(model_path + "/infer",
              [&](const Request& request, Response& response, const ContentReader& reader) {
                ServeInference(server, models, cancellation, request, response, reader);
              });
  server.Post(R"([\s\S]*)", [](const Request&, Response& response, const ContentReader&) {
    response.status = 404;
  });

  server.set_exception_handler(ReplyWithError);
  server.set_error_handler(HttpServer::HandlerWithResponse(ExplainStatus));
}

int Serve(const Flags& flags) {
  // Threads inherit the mask, so these signals reach only the sigtimedwait below.
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  const pliant::LoadOptions options = {.thread_pool = pliant::ThreadPool(flags.threads),
                                       .memory_limit = flags.memory_limit};
  Models models;
  for (const auto& [name, file] : flags.files) {
    models.emplace(name, pliant::Model::Load(file, options));
  }
  const pliant::Cancellation cancellation;
  HttpServer server(flags.max_request_bytes);
  AddRoutes(server, models, cancellation);
  const int port = server.Bind(flags.host, flags.port);

  auto listening = std::async(std::launch::async, [&] { return server.listen_after_bind(); });
  const auto ends_within = [&](int milliseconds) {
    return listening.wait_for(std::chrono::milliseconds(milliseconds)) == std::future_status::ready;
  };
  while (!server.is_running() && !ends_within(1)) {  // Until then, stop() would do nothing.
  }
  std::cout << "listening on " << flags.host << ":" << port << '\n' << std::flush;
  const timespec second = {.tv_sec = 1};
  while (!ends_within(0) && sigtimedwait(&signals, nullptr, &second) < 0) {
  }

  if (!ends_within(0)) server.stop();  // Requests under way may finish.
  if (!ends_within(10'000)) cancellation.Cancel();
  if (!ends_within(2'000)) std::_Exit(0);  // A client has stalled.
  if (!listening.get()) throw std::runtime_error("cannot accept connections any more");
  return 0;
}

}  // namespace
}  // namespace kserve

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (std::ranges::count(words, "--help") > 0) {
    std::cout << kserve::kUsage;
    return 0;
  }
  std::optional<kserve::Flags> flags;
  try {
    flags = kserve::ParseFlags(words);
    return kserve::Serve(*flags);
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n' << (flags ? "" : kserve::kUsage);
    return flags ? 1 : 2;
  }
}
