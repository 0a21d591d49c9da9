// The entry points that link and load modules, and launch their kernels.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <string>

#include "tests/cuda_standin/block.h"
#include "tests/cuda_standin/context.h"
#include "tests/cuda_standin/control.h"
#include "tests/cuda_standin/driver.h"

namespace pliant::standin {
namespace {

// CUDA 11.0 came with PTX 7.0, 12.4 with 8.4, and so on.
int NewestPtxVersion() {
  const int64_t driver = cudaStandinGet("driver_version");
  return (driver / 1000 - 4) * 10 + driver % 1000 / 10;
}

Outcome Compile(Program& program, Memory& memory) {
  const std::string error = Parse(program, memory);
  if (program.version > NewestPtxVersion()) {
    return {kUnsupportedPtxVersion, "the .version is newer than the driver"};
  }
  if (!error.empty()) return {kInvalidPtx, error};
  if (program.capability > cudaStandinGet("capability")) {
    return {kInvalidPtx, "the .target is newer than the device"};
  }
  return {};
}

// How a link's image starts. Like a real one, it has nulls before its end.
struct ImageHeader {
  char magic[8] = "\177ELF";
  int64_t capability = cudaStandinGet("capability");
  int64_t driver_version = cudaStandinGet("driver_version");
};

// Sets `text` to the PTX that `image` is or holds.
Result ReadImage(const char* image, const char*& text) {
  const ImageHeader own;
  text = image;
  if (std::strcmp(image, own.magic) != 0) {
    cudaStandinAdd("compilations", 1);
    return kSuccess;
  }
  ImageHeader header;
  std::memcpy(&header, image, sizeof header);
  text += sizeof header;
  const bool suits =
      header.capability == own.capability && header.driver_version <= own.driver_version;
  return suits ? kSuccess : Refuse(kNoBinaryForGpu, "the image is for another device or driver");
}

Result WithLink(Link* link, const std::function<Result(Context&, std::string& image)>& call) {
  return WithContext([&](Context& context) {
    const auto found = context.links.find(link);
    return found == context.links.end() ? kInvalidHandle : call(context, found->second);
  });
}

// The size of a log is in its option's value itself, which is then set to the bytes written.
void WriteLog(std::span<const int> options, void** values, JitOption log, JitOption log_bytes,
              const std::string& text) {
  const auto buffer = std::ranges::find(options, log);
  const auto size = std::ranges::find(options, log_bytes);
  if (buffer == options.end() || size == options.end()) return;
  void*& bytes = values[size - options.begin()];
  const unsigned room = reinterpret_cast<uintptr_t>(bytes);
  if (room == 0) return;
  std::snprintf(static_cast<char*>(values[buffer - options.begin()]), room, "%s", text.c_str());
  bytes = std::bit_cast<void*>(std::min<uintptr_t>(text.size(), room - 1));
}

void FreeTables(const Program& program, Memory& memory) {
  for (const uint64_t table : program.tables) memory.Free(table);
}

// Returns what is wrong with the launch's shape, or else null.
const char* CheckShape(const Launch& launch, const Context::Entry& entry) {
  const Kernel& kernel = *entry.kernel;
  uint64_t threads = 1;
  for (int axis = 0; axis < 3; ++axis) {
    if (launch.grid[axis] == 0 || launch.threads[axis] == 0) return "the launch is empty";
    if (launch.grid[axis] > MostBlocks(axis)) return "the grid is too large";
    if (launch.threads[axis] > kMostBlockExtents[axis]) return "the block is too large";
    if (kernel.required_threads[axis] != 0 &&
        kernel.required_threads[axis] != launch.threads[axis]) {
      return "the block is not the one that .reqntid requires";
    }
    threads *= launch.threads[axis];
  }
  if (threads > kernel.max_threads) return "the block has more threads than the kernel allows";
  if (launch.shared_bytes > entry.most_shared_bytes) {
    return "the launch has more shared memory than the function's attribute allows";
  }
  return nullptr;
}

bool CopyParameters(void** values, Launch& launch) {
  launch.parameters.resize(launch.kernel->parameter_bytes, kGarbage);
  for (const auto& [offset, bytes, alignment] : launch.kernel->parameters) {
    if (values == nullptr || *values == nullptr) return false;
    std::memcpy(&launch.parameters[offset], *values++, bytes);
  }
  return true;
}

}  // namespace

Result cuLinkCreate_v2(unsigned count, const int* /*options*/, void** /*values*/, Link** link) {
  return WithContext([&](Context& context) {
    if (link == nullptr) return kInvalidValue;
    if (count != 0) return kNotSupported;
    *link = NewHandle<Link>();
    context.links[*link] = "";
    cudaStandinAdd("live_links", 1);
    return kSuccess;
  });
}

Result cuLinkAddData_v2(Link* link, int type, void* data, size_t bytes, const char* /*name*/,
                        unsigned count, const int* /*options*/, void** /*values*/) {
  constexpr int kPtxInput = 1;
  return WithLink(link, [&](Context& context, std::string& image) {
    if (type != kPtxInput || count != 0 || !image.empty()) return kNotSupported;
    const auto* text = static_cast<const char*>(data);
    if (text == nullptr || bytes == 0 || text[bytes - 1] != '\0') {
      return Refuse(kInvalidValue, "PTX must end with a null");
    }
    cudaStandinAdd("compilations", 1);
    Program program(text);
    const Outcome outcome = Compile(program, context.memory);
    FreeTables(program, context.memory);
    if (outcome.result != kSuccess) return Refuse(outcome.result, outcome.message);
    const ImageHeader header;
    image.assign(reinterpret_cast<const char*>(&header), sizeof header).append(text, bytes);
    return kSuccess;
  });
}

Result cuLinkComplete(Link* link, void** image, size_t* bytes) {
  return WithLink(link, [&](Context& /*context*/, std::string& own) {
    if (image == nullptr || own.empty()) return kInvalidValue;
    *image = own.data();
    if (bytes != nullptr) *bytes = own.size();
    return kSuccess;
  });
}

Result cuLinkDestroy(Link* link) {
  return WithLink(link, [&](Context& context, std::string& image) {
    std::ranges::fill(image, static_cast<char>(kGarbage));
    context.links.erase(link);
    cudaStandinAdd("live_links", -1);
    return kSuccess;
  });
}

Result cuModuleLoadDataEx(Module** module, const void* image, unsigned count, const int* options,
                          void** values) {
  return WithContextIfSafe([&](Context& context) {
    if (module == nullptr || image == nullptr) return kInvalidValue;
    if (count != 0 && (options == nullptr || values == nullptr)) return kInvalidValue;
    const char* text = nullptr;
    if (const Result result = ReadImage(static_cast<const char*>(image), text)) return result;
    auto program = std::make_unique<Program>(text);
    const Outcome outcome = Compile(*program, context.memory);
    WriteLog({options, count}, values, kInfoLog, kInfoLogBytes, "");
    WriteLog({options, count}, values, kErrorLog, kErrorLogBytes, outcome.message);
    if (outcome.result != kSuccess) {
      FreeTables(*program, context.memory);
      return Refuse(outcome.result, outcome.message);
    }
    *module = NewHandle<Module>();
    context.modules[*module] = std::move(program);
    cudaStandinAdd("live_modules", 1);
    return kSuccess;
  });
}

Result cuModuleUnload(Module* module) {
  return WithContextIfSafe([&](Context& context) {
    const auto loaded = context.modules.extract(module);
    if (!loaded) return kInvalidValue;
    FreeTables(*loaded.mapped(), context.memory);
    std::erase_if(context.functions, [&](const auto& f) { return f.second.module == module; });
    cudaStandinAdd("live_modules", -1);
    return kSuccess;
  });
}

Result cuModuleGetFunction(Function** function, Module* module, const char* name) {
  return WithContext([&](Context& context) {
    if (function == nullptr || name == nullptr) return kInvalidValue;
    const auto loaded = context.modules.find(module);
    if (loaded == context.modules.end()) return kInvalidHandle;
    const auto named = loaded->second->kernels.find(name);
    if (named == loaded->second->kernels.end()) return kNotFound;
    const auto known = std::ranges::find(context.functions, &named->second,
                                         [](const auto& f) { return f.second.kernel; });
    *function = known == context.functions.end() ? NewHandle<Function>() : known->first;
    context.functions.try_emplace(*function, module, &named->second);
    return kSuccess;
  });
}

Result cuFuncSetAttribute(Function* function, int attribute, int value) {
  return WithContext([&](Context& context) {
    const auto entry = context.functions.find(function);
    if (entry == context.functions.end()) return kInvalidHandle;
    if (attribute != kMaxDynamicSharedBytes) return Refuse(kInvalidValue, "unknown attribute");
    if (value < 0 || value > MostSharedBytes()) {
      return Refuse(kInvalidValue, "the device does not have so much shared memory");
    }
    entry->second.most_shared_bytes = value;
    return kSuccess;
  });
}

Result PrepareKernel(Context& context, const KernelParameters& parameters, Work& work) {
  const auto& [function, grid, block, shared_bytes, values, extra, kernel, its_context] =
      parameters;
  const auto entry = context.functions.find(function);
  if (entry == context.functions.end()) {
    return Refuse(kInvalidHandle, "the function is not one of the current context's");
  }
  if (extra != nullptr) return values != nullptr ? kInvalidValue : kNotSupported;
  Launch launch = {.kernel = entry->second.kernel,
                   .grid = {grid[0], grid[1], grid[2]},
                   .threads = {block[0], block[1], block[2]},
                   .shared_bytes = shared_bytes,
                   .finds_races = cudaStandinGet("races") != 0};
  if (const char* why = CheckShape(launch, entry->second)) return Refuse(kInvalidValue, why);
  if (!CopyParameters(values, launch)) return Refuse(kInvalidValue, "a parameter is missing");
  work = [launch, handle = function, &context](Memory& memory) mutable -> Outcome {
    if (!context.functions.contains(handle)) {
      return {kLaunchFailed, "a kernel's module was unloaded before it could run"};
    }
    return Block(launch, memory).RunGrid();
  };
  return kSuccess;
}

Result SubmitKernels(Context& context, Stream* stream, Work work, int64_t launches,
                     Context::Mark is, Context::Mark follows) {
  const auto injected = static_cast<Result>(cudaStandinGet("launch_fault"));
  if (injected != kSuccess) {
    work = [=](Memory&) { return Outcome{injected, "a kernel fails, as launch_fault asks"}; };
  }
  if (const Result result = context.Submit(stream, std::move(work), is, follows)) return result;
  cudaStandinAdd("launch_fault", -injected);
  cudaStandinAdd("launches", launches);
  return kSuccess;
}

Result cuLaunchKernel(Function* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                      unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                      Stream* stream, void** parameters, void** extra) {
  const KernelParameters all = {
      function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, parameters,
      extra};
  return WithContext([&](Context& context) {
    Work work;
    if (const Result result = PrepareKernel(context, all, work)) return result;
    const Result result = SubmitKernels(context, stream, std::move(work), 1);
    if (result == kSuccess) cudaStandinAdd("lone_launches", 1);
    return result;
  });
}

}  // namespace pliant::standin
