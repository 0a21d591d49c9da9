#include "inference.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <set>
#include <vector>

#include "http_server.h"

namespace kserve {
namespace {

using Kind = Json::value_t;

// Returns null if the field is absent or null, and throws if it is of another kind.
const Json& Optional(const Json& object, const std::string& key, Kind kind) {
  static const Json kNull;
  const auto found = object.find(key);
  if (found == object.end() || found->is_null()) return kNull;
  if (found->type() == kind) return *found;
  const std::string wanted = kind == Kind::number_unsigned
                                 ? "a whole number, 0 or more"
                                 : std::string("a JSON ") + Json(kind).type_name();
  throw HttpError(400, "'" + key + "' must be " + wanted);
}

const Json& Required(const Json& object, const std::string& key, Kind kind) {
  const Json& value = Optional(object, key, kind);
  if (value.is_null()) throw HttpError(400, "expected an object with '" + key + "'");
  return value;
}

// Unknown parameters are ignored, but not those that ask for another answer than this server gives.
const Json& Parameters(const Json& object) {
  const Json& parameters = Optional(object, "parameters", Kind::object);
  for (const auto& [key, value] : parameters.items()) {
    if ((key == "classification" && value != 0) || key.starts_with("shared_memory_")) {
      throw HttpError(400, "this server does not support the parameter '" + key + "'");
    }
  }
  return parameters;
}

bool Flag(const Json& parameters, const std::string& key, bool otherwise) {
  const Json& value = Optional(parameters, key, Kind::boolean);
  return value.is_null() ? otherwise : value.get<bool>();
}

// Takes its bytes from the front of `binary` if it has some there. They are used in place if they
// are aligned, and are otherwise put in `storage`.
pliant::TensorView ReadInput(const Json& input, PliantDType dtype, std::string_view& binary,
                             std::vector<std::byte>& storage) {
  if (const Json& given = Required(input, "datatype", Kind::string); given != DatatypeName(dtype)) {
    throw HttpError(400, std::string("the model takes ") + DatatypeName(dtype) + ", not " +
                             given.get<std::string>());
  }
  pliant::Dims dims;
  for (const Json& dim : Required(input, "shape", Kind::array)) {
    if (!dim.is_number_unsigned() || dim.get<uint64_t>() > INT64_MAX || dims.size() == 64) {
      throw HttpError(400, "'shape' must list at most 64 whole numbers from 0 to 2^63 - 1");
    }
    dims.push_back(dim);
  }
  const Json& size = Optional(Parameters(input), "binary_data_size", Kind::number_unsigned);
  const auto data = input.find("data");
  if (size.is_null() == (data == input.end() || data->is_null())) {
    throw HttpError(400, "it needs either 'data' or the parameter 'binary_data_size'");
  }
  if (size.is_null()) {
    storage = ReadElements(*data, dtype, dims);
    return {dtype, dims, storage.data(), storage.size()};
  }
  const size_t bytes = size;
  if (bytes > binary.size()) {
    throw HttpError(400, "'binary_data_size' is " + ToText(size) + ", but the request has only " +
                             std::to_string(binary.size()) + " more bytes");
  }
  const auto* start = reinterpret_cast<const std::byte*>(binary.data());
  binary.remove_prefix(bytes);
  if (reinterpret_cast<uintptr_t>(start) % PliantDTypeBytes(dtype) != 0) {
    storage.assign(start, start + bytes);
    start = storage.data();
  }
  return {dtype, dims, start, bytes};
}

// Returns the memory that `call` then points into, apart from `binary`.
std::vector<std::vector<std::byte>> SetInputs(const Json& request, std::string_view binary,
                                              const pliant::Model& model, pliant::Call& call) {
  std::vector<std::vector<std::byte>> storage(model.inputs().size());
  std::set<size_t> given;
  for (const Json& input : Required(request, "inputs", Kind::array)) {
    const std::string name = Required(input, "name", Kind::string);
    const size_t i = model.FindInput(name);
    try {
      if (!given.insert(i).second) throw HttpError(400, "it is given twice");
      call.SetInput(i, ReadInput(input, model.inputs()[i].dtype, binary, storage[i]));
    } catch (const HttpError& error) {
      throw HttpError(error.status, "input '" + name + "': " + error.what());
    }
  }
  if (!binary.empty()) {
    throw HttpError(400, "the request ends with " + std::to_string(binary.size()) +
                             " bytes that no 'binary_data_size' accounts for");
  }
  return storage;
}

struct WantedOutput {
  size_t index;
  bool binary;
};

std::vector<WantedOutput> WantedOutputs(const Json& request, const pliant::Model& model) {
  const bool binary = Flag(Parameters(request), "binary_data_output", false);
  std::vector<WantedOutput> wanted;
  std::set<size_t> named;
  for (const Json& output : Optional(request, "outputs", Kind::array)) {
    const std::string name = Required(output, "name", Kind::string);
    const size_t i = model.FindOutput(name);
    if (!named.insert(i).second) throw HttpError(400, "output '" + name + "' is asked for twice");
    wanted.push_back({i, Flag(Parameters(output), "binary_data", binary)});
  }
  for (size_t i = 0; named.empty() && i < model.outputs().size(); ++i)
    wanted.push_back({i, binary});
  return wanted;
}

Json Describe(const pliant::TensorSpec& spec, const pliant::Dims& dims) {
  return {{"name", spec.name}, {"datatype", DatatypeName(spec.dtype)}, {"shape", dims}};
}

// Appends an object without its closing brace, so that elements can follow as text: as Json values
// they would take 16 bytes each.
void AppendOpen(const Json& object, std::string& text) {
  text += ToText(object);
  text.pop_back();
}

bool IsFloat(PliantDType dtype) {
  return dtype == PLIANT_FLOAT16 || dtype == PLIANT_BFLOAT16 || dtype == PLIANT_FLOAT32 ||
         dtype == PLIANT_FLOAT64;
}

InferResponse Respond(const Json& head, const pliant::Model& model,
                      const std::vector<WantedOutput>& wanted,
                      const std::vector<pliant::Tensor>& outputs) {
  InferResponse response;
  std::string& body = response.body;
  AppendOpen(head, body);
  body += R"(,"outputs":[)";
  for (const auto [i, binary] : wanted) {
    if (body.back() != '[') body += ',';
    AppendOpen(Describe(model.outputs()[i], outputs[i].dims()), body);
    if (binary) {
      body += R"(,"parameters":)" + ToText({{"binary_data_size", outputs[i].bytes()}});
    } else {
      const size_t before = body.size();
      AppendElements(outputs[i], body += R"(,"data":)");
      if (IsFloat(outputs[i].dtype())) response.float_bytes += body.size() - before;
    }
    body += '}';
  }
  body += "]}";
  for (const auto [i, binary] : wanted) {
    if (!binary) continue;
    if (!response.json_bytes) response.json_bytes = body.size();
    body.append(static_cast<const char*>(outputs[i].data()), outputs[i].bytes());
    if (IsFloat(outputs[i].dtype())) response.float_bytes += outputs[i].bytes();
  }
  return response;
}

// Inputs that have a default do not count, unless the model has no other.
const pliant::TensorSpec& RawInput(const pliant::Model& model) {
  const std::vector<pliant::TensorSpec>& inputs = model.inputs();
  if (inputs.size() == 1) return inputs.front();
  const auto needed = std::ranges::count(inputs, false, &pliant::TensorSpec::has_default);
  if (needed == 1) return *std::ranges::find(inputs, false, &pliant::TensorSpec::has_default);
  throw HttpError(400, "a raw request is for a model with one input, but this one has " +
                           std::to_string(inputs.size()));
}

// A size that does not fit a shape without a dynamic dim is left for the model to refuse.
pliant::Dims RawShape(const pliant::TensorSpec& input, size_t bytes) {
  pliant::Dims dims = input.dims;
  const auto dynamic = std::ranges::find(dims, -1);
  if (dynamic == dims.end()) return dims;
  const auto refusal = [&](const std::string& why) {
    return HttpError(400, "a raw request cannot give the shape of input '" + input.name + "', " +
                              ToText(input.dims) + ": " + why);
  };
  if (std::ranges::count(dims, -1) > 1) throw refusal("it has more than one dynamic dim");
  if (std::ranges::count(dims, 0) > 0) throw refusal("it is empty at every size");
  size_t rest = bytes;
  *dynamic = static_cast<int64_t>(PliantDTypeBytes(input.dtype));
  for (const size_t factor : dims) {
    if (rest % factor != 0) throw refusal("no size takes " + std::to_string(bytes) + " bytes");
    rest /= factor;
  }
  *dynamic = static_cast<int64_t>(rest);
  return dims;
}

}  // namespace

Json ModelMetadata(const std::string& name, const pliant::Model& model) {
  const auto describe_all = [](const std::vector<pliant::TensorSpec>& specs) {
    Json all = Json::array();
    for (const pliant::TensorSpec& spec : specs) all.push_back(Describe(spec, spec.dims));
    return all;
  };
  return {{"name", name},
          {"versions", Json::array({kModelVersion})},
          {"platform", "pliant"},
          {"inputs", describe_all(model.inputs())},
          {"outputs", describe_all(model.outputs())}};
}

InferResponse Infer(const std::string& name, const pliant::Model& model, std::string_view json,
                    std::string_view binary, const pliant::Cancellation& cancellation) {
  const auto arrival = std::chrono::steady_clock::now();
  // Parsed JSON can take 30 times the size of its text, so only one large request holds any.
  static std::mutex large_json;
  auto turn = json.size() > 8 << 20 ? std::unique_lock(large_json) : std::unique_lock<std::mutex>();
  Json request = ParseJson(json);
  Json head = {{"model_name", name}, {"model_version", kModelVersion}};
  if (const Json& id = Optional(request, "id", Kind::string); !id.is_null()) head["id"] = id;
  const std::vector<WantedOutput> wanted = WantedOutputs(request, model);

  pliant::Call call(model);
  const auto storage = SetInputs(request, binary, model, call);
  call.SetCancellation(cancellation);
  const Json& timeout = Optional(Parameters(request), "timeout", Kind::number_unsigned);
  if (!timeout.is_null() && timeout != 0) {
    call.SetTimeout(std::chrono::duration<double, std::micro>(timeout.get<double>()) -
                    (std::chrono::steady_clock::now() - arrival));
  }
  request = nullptr;
  turn = {};
  return Respond(head, model, wanted, call.Run());
}

InferResponse InferRaw(const std::string& name, const pliant::Model& model, std::string_view body,
                       const pliant::Cancellation& cancellation) {
  const pliant::TensorSpec& spec = RawInput(model);
  Json input = Describe(spec, RawShape(spec, body.size()));
  input["parameters"] = {{"binary_data_size", body.size()}};
  const Json request = {{"inputs", Json::array({input})},
                        {"parameters", {{"binary_data_output", true}}}};
  return Infer(name, model, ToText(request), body, cancellation);
}

}  // namespace kserve
