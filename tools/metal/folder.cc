#include "tools/metal/folder.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "llvm/Support/JSON.h"
#include "proto/atomic_write.h"
#include "ral/gpu_kernel_abi.h"
#include "ral/vulkan/shader_abi.h"
#include "shape_analysis/status.h"
#include "tools/inspect/inspection.h"
#include "tools/metal/source.h"
#include "tools/text/escape.h"

namespace pliant::tools {
namespace {

namespace json = llvm::json;
using Files = std::map<std::string, std::string>;

template <typename Items, typename Describe>
json::Array Described(const Items& items, Describe describe) {
  json::Array array;
  for (const auto& item : items) array.push_back(describe(item));
  return array;
}

// The form of each function that Metal can take, by name. One that has none is left out.
using Shaders = std::map<std::string, std::vector<uint32_t>>;

Shaders ShadersOf(const proto::Program& program) {
  Shaders shaders;
  for (const auto& [name, forms] : ral::vulkan::SplitShaders(program.code(0).object())) {
    if (const auto* form =
            ral::vulkan::FirstWithin(forms, ral::vulkan::kBytes | ral::vulkan::kShorts))
      shaders[name] = form->words;
  }
  return shaders;
}

const std::string& FunctionOf(const proto::Program& program, const proto::Launch& launch) {
  return program.code(0).functions(static_cast<int>(launch.function()));
}

// Copies of the program's kernels, without the versions that need one of Vulkan's extensions.
std::vector<proto::Kernel> KernelsFor(const proto::Program& program, const Shaders& shaders) {
  const auto has_source = [&](const proto::Launch& launch) {
    return shaders.contains(FunctionOf(program, launch));
  };
  std::vector<proto::Kernel> kernels;
  for (const InspectedKernel& entry : ListKernels(program)) {
    proto::Kernel& kernel = kernels.emplace_back(*entry.kernel);
    kernel.clear_versions();
    for (const proto::Version& version : entry.kernel->versions()) {
      if (version.code() == 0 && std::ranges::all_of(version.launches(), has_source))
        *kernel.add_versions() = version;
    }
  }
  return kernels;
}

json::Object DescribeVersion(const proto::Program& program, const proto::Version& version) {
  const auto describe = [&](const proto::Launch& launch) {
    return json::Object{{"file", FunctionOf(program, launch) + ".metal"},
                        {"function", FunctionOf(program, launch)},
                        {"scalars", json::Array(launch.scalars())},
                        {"threadgroups", launch.work()},
                        {"threads", launch.block_threads()}};
  };
  return json::Object{{"name", version.name()},
                      {"guard", version.guard()},
                      {"preference", version.preference()},
                      {"workspace_bytes", version.workspace_bytes()},
                      {"launches", Described(version.launches(), describe)}};
}

json::Object DescribeKernel(const proto::Program& program, const proto::Kernel& kernel) {
  json::Object described{{"name", ValidUtf8(kernel.name())},
                         {"kind", kernel.kind()},
                         {"inputs", json::Array(kernel.inputs())},
                         {"outputs", json::Array(kernel.outputs())}};
  if (!kernel.host_reason().empty()) {
    described["host_reason"] = ValidUtf8(kernel.host_reason());
    return described;
  }
  described["versions"] = Described(
      kernel.versions(), [&](const auto& version) { return DescribeVersion(program, version); });
  return described;
}

json::Object DescribeExpr(const proto::Expr& expr) {
  json::Object described{{"op", proto::Expr::Op_Name(expr.op())}};
  if (expr.op() == proto::Expr::CONSTANT) described["constant"] = expr.constant();
  if (expr.op() == proto::Expr::SYMBOL) described["name"] = ValidUtf8(expr.name());
  if (!expr.operands().empty()) described["operands"] = json::Array(expr.operands());
  return described;
}

json::Object DescribeBuffer(const proto::Program& program, const proto::Buffer& buffer) {
  json::Object described{{"kind", proto::Buffer::Kind_Name(buffer.kind())}};
  if (buffer.kind() == proto::Buffer::ARENA) described["bytes"] = buffer.bytes();
  if (buffer.kind() == proto::Buffer::WEIGHT) {
    const proto::Weight& weight = program.weights(static_cast<int>(buffer.weight()));
    described["weight"] = json::Object{{"offset", weight.offset()}, {"bytes", weight.bytes()}};
  }
  return described;
}

std::string Manifest(const proto::Program& program, const std::vector<proto::Kernel>& kernels) {
  const auto port = [](const auto& tensor) {
    return json::Object{{"name", ValidUtf8(tensor.name())},
                        {"dtype", proto::DType_Name(tensor.dtype())},
                        {"dims", json::Array(tensor.dims())},
                        {"buffer", tensor.buffer()}};
  };
  const auto buffer = [&](const auto& one) { return DescribeBuffer(program, one); };
  const auto kernel = [&](const auto& one) { return DescribeKernel(program, one); };
  const proto::DeviceSymbols& device = program.device_symbols();
  json::Object symbols{{"units", device.units()},
                       {"scratch_bytes", device.scratch_bytes()},
                       {"has_matmul", device.has_matmul()}};
  for (const auto& ability : device.abilities()) symbols[ability.name()] = ability.symbol();
  json::Object manifest{{"device", std::move(symbols)},
                        {"inputs", Described(program.inputs(), port)},
                        {"outputs", Described(program.outputs(), port)},
                        {"buffers", Described(program.buffers(), buffer)},
                        {"sizes", Described(program.exprs(), DescribeExpr)},
                        {"kernels", Described(kernels, kernel)}};
  std::string text;
  llvm::raw_string_ostream stream(text);
  json::OStream(stream, /*IndentSize=*/2).value(std::move(manifest));
  return text + "\n";
}

absl::StatusOr<Files> Sources(const proto::Program& program,
                              const std::vector<proto::Kernel>& kernels, Shaders shaders) {
  struct Use {
    const proto::Kernel* kernel;
    int64_t scratch_bytes;
  };
  std::map<uint32_t, Use> uses;
  for (const proto::Kernel& kernel : kernels) {
    for (const proto::Version& version : kernel.versions()) {
      for (const proto::Launch& launch : version.launches()) {
        // Each device has the usual scratch, and a guard keeps a launch within the device's.
        const proto::Expr& size = program.exprs(static_cast<int>(launch.scratch_bytes()));
        const int64_t bytes =
            size.op() == proto::Expr::CONSTANT ? size.constant() : PLIANT_GPU_SCRATCH_BYTES;
        Use& use = uses.try_emplace(launch.function(), Use{&kernel, bytes}).first->second;
        use.scratch_bytes = std::max(use.scratch_bytes, bytes);
      }
    }
  }
  Files files;
  for (const auto& [function, use] : uses) {
    const std::string& name = program.code(0).functions(static_cast<int>(function));
    absl::StatusOr<std::string> source = MetalSource(std::move(shaders[name]), use.scratch_bytes);
    if (!source.ok()) {
      return absl::UnimplementedError(
          absl::StrCat("the kernel of ", absl::StrJoin(use.kernel->nodes(), ", "),
                       " has no Metal source: ", source.status().message()));
    }
    files[name + ".metal"] = *std::move(source);
  }
  return files;
}

}  // namespace

absl::Status WriteMetalFolder(const proto::Program& program, const std::string& folder) {
  Shaders shaders = ShadersOf(program);
  const std::vector<proto::Kernel> kernels = KernelsFor(program, shaders);
  PLIANT_ASSIGN_OR_RETURN(const Files sources, Sources(program, kernels, std::move(shaders)));
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) return absl::ErrnoToStatus(error.value(), absl::StrCat("cannot make '", folder, "'"));
  // A failure must not leave an earlier manifest beside these sources.
  const std::string manifest = absl::StrCat(folder, "/manifest.json");
  std::filesystem::remove(manifest, error);
  for (const auto& [name, text] : sources)
    PLIANT_RETURN_IF_ERROR(proto::WriteAtomically(absl::StrCat(folder, "/", name), text));
  return proto::WriteAtomically(manifest, Manifest(program, kernels));
}

}  // namespace pliant::tools
