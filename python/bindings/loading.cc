#include "python/bindings/loading.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <thread>
#include <type_traits>
#include <vector>

#include "compiler/c_api/for_python.h"
#include "pliant/compiler.hpp"
#include "pliant/runtime.hpp"
#include "python/bindings/gil.h"
#include "python/bindings/text.h"

namespace pliant::python {
namespace {

namespace nb = nanobind;

// The process's exit destroys LLVM's global objects, so it waits for daemon threads that use them.
std::atomic<int> loads_in_progress = 0;

void WaitForLoads() {
  while (loads_in_progress > 0) std::this_thread::sleep_for(std::chrono::milliseconds(5));
}

template <typename Function>
Model LoadWithoutGil(Function load) {
  struct Done {
    ~Done() { --loads_in_progress; }
  };
  ++loads_in_progress;  // With the lock held, and so not after the wait has begun
  const ReleasedGil released;
  const Done done;
  return load();
}

// A path, as `bytes`, or the contents of a file, as a dense `memoryview`.
class Source {
 public:
  explicit Source(nb::handle object) : is_path_(PyBytes_Check(object.ptr())) {
    if (PyObject_GetBuffer(object.ptr(), &buffer_, PyBUF_SIMPLE) < 0) throw nb::python_error();
  }
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  ~Source() { PyBuffer_Release(&buffer_); }

  bool is_path() const { return is_path_; }
  std::string path() const { return std::string(bytes()); }
  std::string_view bytes() const {
    return {static_cast<const char*>(buffer_.buf), static_cast<size_t>(buffer_.len)};
  }

 private:
  bool is_path_;
  Py_buffer buffer_;
};

template <typename T>
void Read(const nb::dict& options, const char* name, T& field) {
  if (!options.contains(name)) return;
  if constexpr (std::is_same_v<T, std::string>) {
    field = FromBytes(nb::cast<nb::bytes>(options[name]));
  } else if constexpr (requires { field.has_value(); }) {
    field = nb::cast<typename T::value_type>(options[name]);
  } else {
    field = nb::cast<T>(options[name]);
  }
}

LoadOptions ReadLoadOptions(const nb::dict& options) {
  LoadOptions load;
  Read(options, "device", load.device);
  Read(options, "seed", load.seed);
  Read(options, "threads", load.threads);
  Read(options, "memory_limit", load.memory_limit);
  Read(options, "copy_file", load.copy_file);
  Read(options, "verify_weights", load.verify_weights);
  if (options.contains("thread_pool")) {
    load.thread_pool = nb::cast<ThreadPool>(options["thread_pool"]);
  }
  for (const nb::handle folder : options.get("library_folders", nb::list())) {
    load.library_folders.push_back(FromBytes(nb::cast<nb::bytes>(folder)));
  }
  return load;
}

CompileOptions ReadCompileOptions(const nb::dict& options) {
  CompileOptions compile;
  Read(options, "target", compile.target);
  Read(options, "allow_tf32", compile.allow_tf32);
  Read(options, "library", compile.library);
  Read(options, "precision", compile.precision);
  Read(options, "fusion", compile.fusion);
  Read(options, "skip_padding", compile.skip_padding);
  Read(options, "versions", compile.versions);
  Read(options, "ignore_dim_names", compile.ignore_dim_names);
  Read(options, "freeze_initializers", compile.freeze_initializers);
  Read(options, "join_calls", compile.join_calls);
  Read(options, "assume", compile.assume);
  Read(options, "recompile", compile.recompile);
  Read(options, "dump_ir", compile.dump_ir);
  Read(options, "cache", compile.cache);
  Read(options, "cache_dir", compile.cache_dir);
  Read(options, "cache_limit", compile.cache_limit);
  for (const nb::handle level : options.get("cpu", nb::list())) {
    compile.cpu_levels.push_back(FromBytes(nb::cast<nb::bytes>(level)));
  }
  for (const nb::handle dim : options.get("dims", nb::list())) {
    compile.dims.push_back({FromBytes(nb::cast<nb::bytes>(dim[0])), nb::cast<int64_t>(dim[1]),
                            nb::cast<int64_t>(dim[2])});
  }
  return compile;
}

Model LoadCompiled(nb::handle path_or_contents, const nb::dict& options) {
  const Source source(path_or_contents);
  const LoadOptions load = ReadLoadOptions(options);
  return LoadWithoutGil([&] {
    return source.is_path() ? Model::Load(source.path(), load)
                            : Model::LoadFromMemory(source.bytes(), load);
  });
}

// A model may be compiled again on any thread, even while the interpreter shuts down.
PliantStatus* Define(void* function, const char* question, PliantPrivateReply reply, void* asker) {
  if (!Py_IsInitialized())
    return PliantStatusCreate(PLIANT_CANCELLED, "is defined in Python, which has ended");
  const nb::gil_scoped_acquire acquired;
  try {
    const nb::object answer = nb::handle(static_cast<PyObject*>(function))(question);
    const std::string text = FromBytes(nb::cast<nb::bytes>(answer[1]));
    if (!nb::cast<bool>(answer[0]))
      return PliantStatusCreate(PLIANT_INVALID_ARGUMENT, text.c_str());
    reply(asker, text.c_str());
    return nullptr;
  } catch (const nb::python_error& error) {
    return PliantStatusCreate(PLIANT_INTERNAL, error.what());
  }
}

void Release(void* function) {
  if (!Py_IsInitialized()) return;
  const nb::gil_scoped_acquire acquired;
  Py_DECREF(static_cast<PyObject*>(function));
}

// "operators" has their names, and "define" gives a question whether it is answered, and the text.
void SetKernelOptions(PliantCompileOptions* compile, const nb::dict& options) {
  if (options.contains("source_is_ir")) PliantPrivateSetSourceIsIr(compile);
  if (!options.contains("operators")) return;
  std::vector<const char*> names;
  for (const nb::handle name : options["operators"])
    names.push_back(nb::cast<nb::bytes>(name).c_str());
  nb::object define = options["define"];
  Check(PliantPrivateSetOperators(compile, names.data(), names.size(), Define,
                                  define.release().ptr(), Release));
}

// `external` has the contents of each file of external data, as `bytes`, for a model in memory.
nb::tuple LoadOnnx(nb::handle path_or_contents, const nb::dict& options, const nb::dict& external) {
  std::vector<PliantExternalFile> files;
  for (const auto [location, value] : external) {
    const auto contents = nb::cast<nb::bytes>(value);
    files.push_back({nb::cast<nb::bytes>(location).c_str(), contents.c_str(), contents.size()});
  }
  const Source source(path_or_contents);
  const auto load = internal::ToC(ReadLoadOptions(options));
  CompileOptions read = ReadCompileOptions(options);
  std::vector<std::string> warnings;
  read.warning_handler = [&](const char* message) { warnings.emplace_back(message); };
  const auto compile = internal::ToC(read);
  SetKernelOptions(compile.get(), options);
  const Model model = LoadWithoutGil([&] {
    return Model(source.is_path()
                     ? internal::Make<PliantModel*>(PliantJitLoad, source.path().c_str(),
                                                    compile.get(), load.get())
                     : internal::Make<PliantModel*>(PliantJitLoadFromMemoryWithExternalData,
                                                    source.bytes().data(), source.bytes().size(),
                                                    files.data(), files.size(), compile.get(),
                                                    load.get()));
  });
  nb::list messages;
  for (const std::string& warning : warnings) messages.append(DecodeMessage(warning));
  return nb::make_tuple(model, messages);
}

}  // namespace

void BindLoading(nb::module_& module) {
  using nb::literals::operator""_a;
  Py_AtExit(WaitForLoads);
  pthread_atfork(nullptr, nullptr, [] { loads_in_progress = 0; });
  module.def("load_compiled", LoadCompiled, "source"_a, "options"_a);
  module.def("load_onnx", LoadOnnx, "source"_a, "options"_a, "external"_a);
}

}  // namespace pliant::python
