// Serves compiled models over the Open Inference Protocol (KServe v2). See README.md.
#include <charconv>
#include <climits>
#include <cstdint>
#include <cxxopts.hpp>
#include <iostream>
#include <map>
#include <pliant/runtime.hpp>
#include <regex>
#include <string>

#include "http_server.h"
#include "inference.h"

namespace kserve {
namespace {

using Models = std::map<std::string, pliant::Model>;

constexpr char kJsonLength[] = "Inference-Header-Content-Length";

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

int HttpStatus(PliantCode code) {
  if (code == PLIANT_INVALID_ARGUMENT || code == PLIANT_NOT_FOUND) return 400;
  if (code == PLIANT_OUT_OF_RANGE) return 400;
  if (code == PLIANT_RESOURCE_EXHAUSTED) return 413;
  if (code == PLIANT_CANCELLED) return 503;
  return code == PLIANT_DEADLINE_EXCEEDED ? 504 : 500;
}

Response ServeInference(const std::string& name, const pliant::Model& model,
                        const pliant::Cancellation& cancellation, const Request& request) try {
  std::optional<size_t> json_bytes;
  if (const auto length = request.header(kJsonLength)) {
    json_bytes = ParseNumber(kJsonLength, *length, INT64_MAX);
  }
  // Padding in front aligns what follows the JSON, so that the model can read it in place.
  const size_t padding = -json_bytes.value_or(0) % alignof(std::max_align_t);
  std::string buffer(padding, ' ');
  request.read_body(buffer);
  const std::string_view body = std::string_view(buffer).substr(padding);
  const size_t split = json_bytes.value_or(body.size());
  if (split > body.size()) throw HttpError(400, std::string(kJsonLength) + " exceeds the body");

  InferResponse result =
      json_bytes == 0 ? InferRaw(name, model, body, cancellation)
                      : Infer(name, model, body.substr(0, split), body.substr(split), cancellation);
  Response response = {std::move(result.body)};
  if (result.json_bytes) {
    response.headers = {{"Content-Type", "application/octet-stream"},
                        {kJsonLength, std::to_string(*result.json_bytes)}};
  }
  // Floats hardly shrink, and take longer to compress than to send. No other route compresses,
  // since Triton's asyncio client could not read it.
  response.compress_if_asked = result.float_bytes < response.body.size() / 2;
  return response;
} catch (const pliant::Error& error) {
  throw HttpError(HttpStatus(error.code()), error.what());
}

Response Route(const Models& models, const pliant::Cancellation& cancellation,
               const Request& request) {
  const std::string route = request.method + " " + request.path;
  if (route == "GET /v2" || route == "GET /v2/") {
    return {ToText({{"name", "pliant"},
                    {"version", PliantVersion()},
                    {"extensions", Json::array({"binary_tensor_data"})}})};
  }
  // The models are loaded before the port is opened, so whatever is live is ready.
  if (route == "GET /v2/health/live") return {ToText({{"live", true}})};
  if (route == "GET /v2/health/ready") return {ToText({{"ready", true}})};

  static const std::regex kModelPath("/v2/models/([^/]+)(?:/versions/([^/]+))?(/ready|/infer)?");
  std::smatch parts;
  if (!std::regex_match(request.path, parts, kModelPath) ||
      (parts[3] == "/infer") != (request.method == "POST")) {
    throw HttpError(404, "there is no route " + route);
  }
  const std::string name = parts[1];
  if (!models.contains(name)) throw HttpError(404, "there is no model '" + name + "'");
  if (parts[2].matched && parts[2] != kModelVersion) {
    throw HttpError(404, "model '" + name + "' has only version " + kModelVersion);
  }
  if (parts[3] == "/infer") return ServeInference(name, models.at(name), cancellation, request);
  if (parts[3] == "/ready") return {ToText({{"name", name}, {"ready", true}})};
  return {ToText(ModelMetadata(name, models.at(name)))};
}

cxxopts::Options DeclareFlags() {
  cxxopts::Options flags("kserve_server", "Serves compiled models. BYTES may end in K, M, G or T.");
  flags.custom_help("[FLAG...] NAME=FILE.pliant...").allow_unrecognised_options();
  const auto text = [](const char* unset) {
    return cxxopts::value<std::string>()->default_value(unset);
  };
  auto add = flags.add_options();
  add("host", "The address to listen on", text("127.0.0.1"), "HOST");
  add("port", "With 0, the system picks one", text("8000"), "N");
  add("threads", "The size of the models' one pool, or 0 for all CPUs", text("0"), "N");
  add("memory-limit", "The most that one call may need, or 0 for all memory", text("0"), "BYTES");
  add("max-request-bytes", "The largest body, once decompressed", text("64M"), "BYTES");
  add("help", "Print this");
  return flags;
}

struct Settings {
  HttpService service;
  int threads = 0;
  int64_t memory_limit = 0;
  std::map<std::string, std::string> files;  // By the model's name
};

Settings ReadSettings(const cxxopts::ParseResult& given) {
  const auto number = [&](const std::string& flag, int64_t max, std::string_view units = "") {
    return ParseNumber("--" + flag, given[flag].as<std::string>(), max, units);
  };
  Settings settings;
  settings.service.host = given["host"].as<std::string>();
  if (settings.service.host.empty()) throw std::invalid_argument("--host needs a value");
  settings.service.port = number("port", 65535);
  settings.service.max_body_bytes = number("max-request-bytes", int64_t{1} << 40, "KMGT");
  settings.threads = number("threads", INT_MAX);
  settings.memory_limit = number("memory-limit", INT64_MAX, "KMGT");
  for (const std::string& word : given.unmatched()) {
    const std::string name = word.substr(0, word.find('='));
    if (name.empty() || name[0] == '-' || name.find('/') != name.npos ||
        word.size() <= name.size() + 1) {
      throw std::invalid_argument("'" + name + "' is neither a flag nor NAME=FILE");
    }
    if (!settings.files.emplace(name, word.substr(name.size() + 1)).second) {
      throw std::invalid_argument("two models are called '" + name + "'");
    }
  }
  if (settings.files.empty()) throw std::invalid_argument("no model is given");
  return settings;
}

void Serve(Settings settings) {
  const pliant::LoadOptions options = {.thread_pool = pliant::ThreadPool(settings.threads),
                                       .memory_limit = settings.memory_limit};
  Models models;
  for (const auto& [name, file] : settings.files) {
    models.emplace(name, pliant::Model::Load(file, options));
  }
  const pliant::Cancellation cancellation;
  HttpService& service = settings.service;
  service.answer = [&](const Request& request) { return Route(models, cancellation, request); };
  service.cancel = [&] { cancellation.Cancel(); };
  ServeHttp(service);
}

}  // namespace
}  // namespace kserve

int main(int argc, char** argv) {
  std::optional<kserve::Settings> settings;
  try {
    const cxxopts::ParseResult given = kserve::DeclareFlags().parse(argc, argv);
    if (given.count("help") > 0) {
      std::cout << kserve::DeclareFlags().help();
      return 0;
    }
    settings = kserve::ReadSettings(given);
    kserve::Serve(*settings);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << (settings ? "\n" : "\nSee `kserve_server --help`.\n");
    return settings ? 1 : 2;
  }
}
