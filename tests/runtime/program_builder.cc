#include "tests/runtime/program_builder.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ral/cpu/host.h"
#include "ral/kernel_abi.h"

namespace pliant {
namespace {

constexpr uint32_t kCostly = 2;  // An expression

}  // namespace

ProgramBuilder::ProgramBuilder() {
  for (const int64_t value : {0, 1, 100000}) Constant(value);
  proto::Code& code = *program().add_code();
  code.set_target("cpu");
  code.set_level("test");
  code.set_architecture(std::string(ral::cpu::HostArchitecture()));
  code.set_abi_version(PLIANT_KERNEL_ABI_VERSION);
  code.set_object(ReadTestObject());
  for (const std::string& name : TestKernelNames()) code.add_functions(name);
  AddStepsTo(nullptr);
  Evaluate();
}

uint32_t ProgramBuilder::Expr(proto::Expr::Op op, const Ids& operands) {
  proto::Expr& expr = *program().add_exprs();
  expr.set_op(op);
  for (const uint32_t id : operands) expr.add_operands(id);
  for (proto::Evaluate* step : evaluations_) step->set_end(program().exprs_size());
  return program().exprs_size() - 1;
}

uint32_t ProgramBuilder::Constant(int64_t value) {
  const uint32_t id = Expr(proto::Expr::CONSTANT, {});
  program().mutable_exprs(id)->set_constant(value);
  return id;
}

uint32_t ProgramBuilder::Symbol(const std::string& name) {
  const uint32_t id = Expr(proto::Expr::SYMBOL, {});
  program().mutable_exprs(id)->set_name(name);
  return id;
}

uint32_t ProgramBuilder::AtMost(uint32_t a, int64_t b) {
  return Expr(proto::Expr::NON_NEGATIVE, {Plus(Times(a, -1), b)});
}

uint32_t ProgramBuilder::Buffer(proto::Buffer::Kind kind) {
  program().add_buffers()->set_kind(kind);
  return program().buffers_size() - 1;
}

uint32_t ProgramBuilder::Input(const std::string& name, const Ids& dims) {
  proto::Input& input = *program().add_inputs();
  input.set_name(name);
  input.set_dtype(proto::INT64);
  for (const uint32_t id : dims) input.add_dims(id);
  input.set_buffer(Buffer(proto::Buffer::INPUT));
  return input.buffer();
}

uint32_t ProgramBuilder::Weight(const Ints& values) {
  std::string& bytes = artifact_.weights;
  bytes.resize((bytes.size() + 63) / 64 * 64);
  proto::Weight& weight = *program().add_weights();
  weight.set_offset(bytes.size());
  weight.set_bytes(values.size() * 8);
  weight.set_dtype(proto::INT64);
  weight.add_dims(values.size());
  bytes.append(reinterpret_cast<const char*>(values.data()), weight.bytes());
  const uint32_t id = Buffer(proto::Buffer::WEIGHT);
  program().mutable_buffers(id)->set_weight(program().weights_size() - 1);
  return id;
}

uint32_t ProgramBuilder::Arena(uint32_t elements) {
  const uint32_t id = Buffer(proto::Buffer::ARENA);
  const uint32_t offset = program().arena_bytes();
  program().mutable_buffers(id)->set_offset(offset);
  program().mutable_buffers(id)->set_bytes(Times(elements, 8));
  const uint32_t lines = Expr(proto::Expr::FLOOR_DIV, {Plus(elements, 7), Constant(8)});
  program().set_arena_bytes(Expr(proto::Expr::ADD, {offset, Times(lines, 64)}));
  return id;
}

uint32_t ProgramBuilder::Output(uint32_t elements) {
  proto::Output& output = *program().add_outputs();
  output.set_name(absl::StrCat("y", program().outputs_size()));
  output.set_dtype(proto::INT64);
  output.add_dims(elements);
  output.set_buffer(Buffer(proto::Buffer::OUTPUT));
  Allocate(output.buffer(), elements);
  return output.buffer();
}

proto::Evaluate& ProgramBuilder::Evaluate() {
  evaluations_.push_back(Step().mutable_evaluate());
  evaluations_.back()->set_end(program().exprs_size());
  return *evaluations_.back();
}

void ProgramBuilder::Allocate(uint32_t buffer, uint32_t elements) {
  proto::Allocate& step = *Step().mutable_allocate();
  step.set_buffer(buffer);
  step.set_bytes(Times(elements, 8));
}

void ProgramBuilder::Copy(uint32_t from, uint32_t to, uint32_t elements) {
  proto::Copy& step = *Step().mutable_copy();
  step.set_from(from);
  step.set_to(to);
  step.set_bytes(Times(elements, 8));
}

void ProgramBuilder::Bind(uint32_t buffer, uint32_t symbol) {
  proto::Bind& step = *Step().mutable_bind();
  step.set_buffer(buffer);
  step.add_symbols(symbol);
}

void ProgramBuilder::Assign(const Ids& symbols, const Ids& values) {
  proto::Assign& step = *Step().mutable_assign();
  for (const uint32_t id : symbols) step.add_symbols(id);
  for (const uint32_t id : values) step.add_values(id);
}

proto::Kernel& ProgramBuilder::Kernel(const Ids& inputs, uint32_t output) {
  proto::Kernel& kernel = *Step().mutable_kernel();
  kernel.set_name(absl::StrCat("k", output));
  kernel.set_kind("loop");
  for (const uint32_t id : inputs) kernel.add_inputs(id);
  kernel.add_outputs(output);
  return kernel;
}

proto::Version& ProgramBuilder::Version(proto::Kernel& kernel, TestKernel function,
                                        const Ids& scalars, uint32_t work) {
  proto::Version& version = *kernel.add_versions();
  version.set_name(absl::StrCat("v", kernel.versions_size()));
  version.set_guard(1);
  version.set_preference(1);
  proto::Launch& launch = *version.add_launches();
  launch.set_function(function);
  for (const uint32_t id : scalars) launch.add_scalars(id);
  launch.set_work(work);
  launch.set_item_cost(kCostly);
  return version;
}

proto::Kernel& ProgramBuilder::Affine(uint32_t from, uint32_t to, uint32_t elements, int64_t scale,
                                      int64_t shift) {
  proto::Kernel& kernel = Kernel({from}, to);
  Version(kernel, kAffine, {Constant(scale), Constant(shift)}, elements);
  return kernel;
}

proto::Check& ProgramBuilder::Check(uint32_t condition, const std::string& message,
                                    const Ids& values, proto::Evaluate* step) {
  proto::Check& check = *(step == nullptr ? evaluations_.front() : step)->add_checks();
  check.set_condition(condition);
  check.set_origin("node '{0}' (Add)");
  check.set_message(message);
  for (const uint32_t id : values) check.add_values(id);
  return check;
}

void ProgramBuilder::ForGpu() {
  proto::DeviceSymbols& symbols = *program().mutable_device_symbols();
  symbols.set_units(Symbol("units"));
  symbols.set_scratch_bytes(Symbol("scratch"));
  symbols.set_has_matmul(Symbol("matmul"));
  *program().add_code() = program().code(0);
  program().mutable_code(0)->set_target("cuda");
}

proto::Kernel& ProgramBuilder::OnGpu(proto::Kernel& kernel) {
  for (proto::Version& version : *kernel.mutable_versions()) {
    version.mutable_launches(0)->set_block_threads(32);
  }
  return kernel;
}

proto::Kernel& ProgramBuilder::OnHost(proto::Kernel& kernel) {
  kernel.set_host_reason("the test says so");
  for (proto::Version& version : *kernel.mutable_versions()) version.set_code(1);
  return kernel;
}

std::string ProgramBuilder::Serialize() { return proto::Serialize(artifact_).value(); }

std::unique_ptr<Model> ProgramBuilder::Load(const LoadOptions& options) {
  return Model::LoadFromBytes(Serialize(), options).value();
}

std::string ProgramBuilder::LoadError() {
  return std::string(Model::LoadFromBytes(Serialize(), {.threads = 1}).status().message());
}

std::string Call(const Model& model, const std::vector<Ints>& inputs, const RunOptions& options) {
  Ints sizes(inputs.size());
  std::vector<TensorView> views(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    sizes[i] = inputs[i].size();
    views[i] = {DType::kInt64, {&sizes[i], 1}, inputs[i].data(), inputs[i].size() * 8};
  }
  std::vector<Tensor> outputs;
  const absl::Status status = model.RunByPosition(views, outputs, options);
  if (!status.ok()) return std::string(status.message());
  return absl::StrJoin(outputs, " | ", [](std::string* out, const Tensor& tensor) {
    *out += absl::StrJoin(tensor.elements<int64_t>(), " ");
  });
}

}  // namespace pliant
