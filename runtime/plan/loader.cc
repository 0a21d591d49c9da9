#include "runtime/plan/loader.h"

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "ral/gpu_kernel_abi.h"
#include "runtime/call/errors.h"
#include "runtime/plan/library_call.h"
#include "runtime/plan/panel_size.h"

namespace pliant::runtime {
namespace {

using Ids = google::protobuf::RepeatedField<uint32_t>;
using Steps = google::protobuf::RepeatedPtrField<proto::Step>;
using Kinds = std::initializer_list<BufferKind>;

static_assert(static_cast<int>(ExprOp::kUndefined) == proto::Expr::Op_MAX);
static_assert(static_cast<int>(BufferKind::kHost) == proto::Buffer::Kind_MAX);

// Conversion goes on after a flaw, and only the first is reported. So a method that uses an id to
// look something up must first see that it is valid.
class PlanLoader {
 public:
  PlanLoader(const proto::VerifiedFile& file, int code)
      : program_(file.program()),
        weight_bytes_(file.weights().size()),
        gpu_(program_.has_device_symbols()),
        code_(gpu_ ? std::max(code, 1) : code) {}

  absl::StatusOr<Plan> Load() && {
    Require((gpu_ ? 0 : code_) < program_.code_size(), "it has no code");
    for (const proto::Expr& expr : program_.exprs()) LoadExpr(expr);
    if (gpu_) LoadDeviceSymbols();
    for (const proto::Weight& weight : program_.weights()) LoadWeight(weight);
    for (const proto::Buffer& buffer : program_.buffers()) LoadBuffer(buffer);
    for (const proto::Input& input : program_.inputs()) LoadInput(input);
    for (const proto::Output& output : program_.outputs()) LoadOutput(output);
    Require(std::ranges::find(unclaimed_, true) == unclaimed_.end(),
            "an input or output buffer belongs to no input or output");
    if (program_.has_entropy()) {
      plan_.entropy = {Symbol(program_.entropy().seed()), Symbol(program_.entropy().call_number())};
    }
    plan_.assumed = program_.assumed();
    for (const proto::Carry& carry : program_.carries()) LoadCarry(carry);
    if (program_.has_positions())
      plan_.positions = {Expr(program_.positions().count()), Symbol(program_.positions().kept())};
    if (program_.has_joint_rows()) {
      plan_.joint_rows = {Symbol(program_.joint_rows().symbol()),
                          LoadEvaluate(program_.joint_rows().evaluate())};
    }
    plan_.arena_bytes = Expr(program_.arena_bytes());
    plan_.steps = LoadSteps(program_.steps(), 0);
    Require(!program_.steps().empty() && program_.steps(0).has_evaluate(),
            "its first step does not evaluate shapes");
    if (!flaw_.empty()) return MalformedPlan(flaw_);
    plan_.prologue = std::get<Evaluate>(std::move(plan_.steps.front().action));
    plan_.steps.erase(plan_.steps.begin());
    return std::move(plan_);
  }

 private:
  bool Require(bool holds, absl::string_view flaw) {
    if (!holds && flaw_.empty()) flaw_ = std::string(flaw);
    return holds;
  }

  bool InRange(uint32_t index, size_t count, absl::string_view what) {
    return index < count ||
           Require(false, absl::StrCat("it uses ", what, " ", index, " where there are ", count));
  }

  bool HasOp(ExprId id, ExprOp op) const {
    return id < plan_.exprs.size() && plan_.exprs[id].op == op;
  }

  bool HasHostCode() const { return gpu_ && program_.code_size() > 1; }

  ExprId Expr(uint32_t id) {
    InRange(id, plan_.exprs.size(), "expression");
    return id;
  }

  std::vector<ExprId> Exprs(const Ids& ids) {
    for (const uint32_t id : ids) Expr(id);
    return {ids.begin(), ids.end()};
  }

  ExprId Symbol(uint32_t id) {
    Require(HasOp(Expr(id), ExprOp::kSymbol), "an expression is used as a symbol, and is not one");
    Require(!device_symbols_.contains(id),
            "a symbol of the device's is also set by something else");
    return id;
  }

  ExprId DeviceSymbol(uint32_t id) {
    device_symbols_.insert(Symbol(id));
    return id;
  }

  std::vector<ExprId> Symbols(const Ids& ids) {
    for (const uint32_t id : ids) Symbol(id);
    return {ids.begin(), ids.end()};
  }

  bool IsHost(uint32_t id) const {
    return id < plan_.buffers.size() && plan_.buffers[id].kind == BufferKind::kHost;
  }

  BufferId Readable(uint32_t id) {
    InRange(id, plan_.buffers.size(), "buffer");
    Require(!IsHost(id), "a step on the device reads a buffer in host memory");
    return id;
  }

  BufferId BufferOf(Kinds kinds, uint32_t id, absl::string_view use) {
    if (InRange(id, plan_.buffers.size(), "buffer") &&
        std::ranges::count(kinds, plan_.buffers[id].kind) == 0) {
      Require(false, absl::StrCat("buffer ", id, " is of a kind that cannot be ", use));
    }
    return id;
  }

  BufferId Writable(uint32_t id) {
    return BufferOf({BufferKind::kOutput, BufferKind::kArena, BufferKind::kPool}, id, "written");
  }

  BufferId Pooled(uint32_t id, absl::string_view use) {
    return BufferOf({BufferKind::kPool}, id, use);
  }

  // Gives a buffer to input or output number `index`.
  BufferId Claim(BufferKind kind, uint32_t id, size_t index) {
    BufferOf({kind}, id, kind == BufferKind::kInput ? "an input" : "an output");
    if (id < unclaimed_.size() && Require(unclaimed_[id], "two inputs or outputs share a buffer")) {
      unclaimed_[id] = false;
      plan_.buffers[id].index = index;
    }
    return id;
  }

  DType Type(proto::DType dtype) {
    const std::optional<DType> known = DTypeFromOnnx(dtype);
    Require(known.has_value(), "a tensor has an unknown element type");
    return known.value_or(DType::kUnspecified);
  }

  DimSpec Dim(ExprId id, absl::string_view text) {
    if (HasOp(id, ExprOp::kConstant)) {
      return {plan_.constants[id], absl::StrCat(*plan_.constants[id])};
    }
    if (text.empty()) text = HasOp(id, ExprOp::kSymbol) ? program_.exprs(id).name().c_str() : "?";
    return {std::nullopt, std::string(text)};
  }

  void LoadExpr(const proto::Expr& expr) {
    ExprEntry entry;
    if (Require(proto::Expr::Op_IsValid(expr.op()), "an expression has an unknown operator")) {
      entry.op = static_cast<ExprOp>(expr.op());
    }
    if (Require(expr.operands_size() == OperandCount(entry.op),
                "an expression has the wrong number of operands")) {
      std::ranges::copy(expr.operands(), entry.operands.begin());
    }
    for (const uint32_t operand : expr.operands()) {
      Require(operand < plan_.exprs.size(), "an expression comes before one of its operands");
    }
    plan_.exprs.push_back(entry);
    plan_.constants.push_back(entry.op == ExprOp::kConstant ? Value(expr.constant()) : Value());
  }

  void LoadDeviceSymbols() {
    const proto::DeviceSymbols& ids = program_.device_symbols();
    plan_.device_symbols = {DeviceSymbol(ids.units()), DeviceSymbol(ids.scratch_bytes()),
                            DeviceSymbol(ids.has_matmul())};
    for (int i = 0; i < program_.code_size(); ++i) {
      Require((program_.code(i).target() == "cpu") == (i > 0),
              "it is for a GPU, but does not list one GPU code and then CPU codes");
    }
  }

  void LoadWeight(const proto::Weight& weight) {
    Require(weight.offset() <= weight_bytes_ && weight.bytes() <= weight_bytes_ - weight.offset(),
            "a weight lies outside the file");
    Require(weight.offset() % PLIANT_BUFFER_ALIGNMENT == 0 || weight.bytes() == 0,
            "a weight is not aligned");
    Require(proto::Weight::Layout_IsValid(weight.layout()), "a weight has an unknown layout");
    Require(!gpu_ || weight.layout() == proto::Weight::ROW_MAJOR, "a weight for a GPU is packed");
    Require(weight.layout() != proto::Weight::PANELS_16 ||
                PanelBytes(weight) == static_cast<int64_t>(weight.bytes()),
            "a packed weight does not fit its type and dims");
    plan_.weights.push_back({weight.offset(), weight.bytes()});
  }

  void LoadBuffer(const proto::Buffer& buffer) {
    Require(proto::Buffer::Kind_IsValid(buffer.kind()), "a buffer is of an unknown kind");
    PlannedBuffer planned = {static_cast<BufferKind>(buffer.kind())};
    if (planned.kind == BufferKind::kWeight) {
      InRange(buffer.weight(), plan_.weights.size(), "weight");
      planned.index = buffer.weight();
    } else if (planned.kind == BufferKind::kArena) {
      planned.offset = Expr(buffer.offset());
      planned.bytes = Expr(buffer.bytes());
    } else if (planned.kind == BufferKind::kHost) {
      Require(HasHostCode(), "a buffer is for the host of a GPU, but no code is");
    }
    plan_.buffers.push_back(planned);
    unclaimed_.push_back(planned.kind == BufferKind::kInput || planned.kind == BufferKind::kOutput);
  }

  void LoadInput(const proto::Input& source) {
    Require(input_names_.insert(source.name()).second, "two inputs have the same name");
    TensorSpec spec = {source.name(), Type(source.dtype()), {}, source.has_default_weight()};
    Input input = {Exprs(source.dims()),
                   Claim(BufferKind::kInput, source.buffer(), plan_.inputs.size())};
    for (const ExprId dim : input.dims) {
      Require(HasOp(dim, ExprOp::kSymbol) ||
                  (HasOp(dim, ExprOp::kConstant) && *plan_.constants[dim] >= 0),
              "an input dim is neither a size nor a symbol");
      if (HasOp(dim, ExprOp::kSymbol)) Symbol(dim);
      spec.dims.push_back(Dim(dim, ""));
    }
    input.equal_dims = source.equal_dims().empty() ? input.dims : Exprs(source.equal_dims());
    Require(input.equal_dims.size() == input.dims.size(), "an input has other dims than its own");
    input.other_ranks = static_cast<OtherRanks>(source.other_ranks());
    Require(input.other_ranks == OtherRanks::kInvalid || input.other_ranks == OtherRanks::kAny ||
                (proto::Input::OtherRanks_IsValid(source.other_ranks()) && input.dims.empty()),
            "an input allows other ranks that do not suit it");
    if (spec.has_default && InRange(source.default_weight(), plan_.weights.size(), "weight")) {
      const proto::Weight& weight = program_.weights(source.default_weight());
      input.default_weight = source.default_weight();
      input.default_dims.assign(weight.dims().begin(), weight.dims().end());
      Require(
          weight.layout() == proto::Weight::ROW_MAJOR && weight.dtype() == source.dtype() &&
              input.default_dims.size() == input.dims.size() &&
              TensorBytes(spec.dtype, input.default_dims) == static_cast<int64_t>(weight.bytes()),
          "an input's default does not fit it");
    }
    plan_.signature.inputs.push_back(std::move(spec));
    plan_.inputs.push_back(std::move(input));
  }

  void LoadOutput(const proto::Output& source) {
    TensorSpec spec = {source.name(), Type(source.dtype())};
    for (int axis = 0; axis < source.dims_size(); ++axis) {
      spec.dims.push_back(
          Dim(source.dims(axis), axis < source.dim_texts_size() ? source.dim_texts(axis) : ""));
    }
    plan_.signature.outputs.push_back(std::move(spec));
    plan_.outputs.push_back(
        {Exprs(source.dims()), Claim(BufferKind::kOutput, source.buffer(), plan_.outputs.size())});
  }

  void LoadCarry(const proto::Carry& source) {
    if (!InRange(source.input(), plan_.inputs.size(), "input") ||
        !InRange(source.output(), plan_.outputs.size(), "output"))
      return;
    const TensorSpec& input = plan_.signature.inputs[source.input()];
    const TensorSpec& output = plan_.signature.outputs[source.output()];
    Carry carry = {source.input(), source.output(), static_cast<CarryKind>(source.kind())};
    carry.may_alias = source.may_alias();
    if (source.has_axis()) carry.axis = source.axis();
    if (source.has_room())
      carry.room = {Symbol(source.room().symbol()), Expr(source.room().length())};
    const bool is_sound = proto::Carry::Kind_IsValid(source.kind()) &&
                          input.dtype == output.dtype && input.dims.size() == output.dims.size() &&
                          !plan_.outputs[carry.output].carry &&
                          std::ranges::count(plan_.carries, carry.input, &Carry::input) == 0 &&
                          (carry.axis ? *carry.axis < input.dims.size()
                                      : !carry.room && carry.kind != CarryKind::kExtends);
    if (!Require(is_sound, "an output cannot take the place of its input") || !flaw_.empty())
      return;
    if (carry.room) plan_.constants[carry.room->symbol] = 0;
    plan_.outputs[carry.output].carry = plan_.carries.size();
    plan_.carries.push_back(carry);
    plan_.signature.state.push_back({carry.input, carry.output});
  }

  Allocate LoadAllocate(const proto::Allocate& source) {
    Allocate step = {BufferOf({BufferKind::kOutput, BufferKind::kPool, BufferKind::kHost},
                              source.buffer(), "allocated"),
                     Expr(source.bytes()), source.in_place()};
    if (source.has_length()) step.length = Expr(source.length());
    if (!flaw_.empty() || (!step.in_place && !step.length)) return step;
    const PlannedBuffer& buffer = plan_.buffers[step.buffer];
    const std::optional<uint32_t> carry =
        buffer.kind == BufferKind::kOutput ? plan_.outputs[buffer.index].carry : std::nullopt;
    Require(carry && !gpu_ && (!step.length || plan_.carries[*carry].room),
            "a buffer is allocated as a cache, and is none");
    return step;
  }

  Evaluate LoadEvaluate(const proto::Evaluate& source) {
    Require(source.begin() <= source.end() && source.end() <= plan_.exprs.size(),
            "a step evaluates a range outside the expression table");
    Evaluate step = {source.begin(), source.end()};
    for (const proto::Check& check : source.checks()) {
      step.checks.push_back(
          {Expr(check.condition()), {check.origin(), check.message()}, Exprs(check.values())});
      if (check.has_remedy())
        step.checks.back().remedy = {Expr(check.remedy().when()), check.remedy().assume()};
      if (!check.has_bounds()) continue;
      step.checks.back().bounds = {Expr(check.bounds().symbol()), check.bounds().min(),
                                   check.bounds().max()};
    }
    return step;
  }

  Launch LoadLaunch(const proto::Launch& source, uint32_t code, const Kernel& kernel) {
    const size_t buffers = kernel.buffers.size();
    const bool on_gpu = gpu_ && code == 0;
    Launch launch = {.function = source.function(),
                     .scalars = Exprs(source.scalars()),
                     .work = Expr(source.work()),
                     .item_cost = Expr(source.item_cost()),
                     .scratch_bytes = Expr(source.scratch_bytes())};
    if (source.has_function() && on_gpu) {
      Require(source.block_threads() > 0 && source.block_threads() <= PLIANT_GPU_BLOCK_THREADS,
              "a GPU kernel's blocks have no threads, or too many");
      Require(buffers + 1 + source.scalars_size() <= PLIANT_GPU_BUFFERS_AND_SCALARS,
              "a GPU kernel has too many arguments");
      launch.block_threads = static_cast<int>(source.block_threads());
    } else {
      Require(source.block_threads() == 0, "a launch that is not of a GPU kernel has blocks");
    }
    if (source.has_function()) {
      InRange(source.function(), program_.code(code).functions_size(), "function");
      return launch;
    }
    Require(on_gpu == source.call().has_matmul(),
            "a launch calls a library function that its device lacks");
    const absl::string_view flaw = FlawOf(source.call(), kernel);
    if (!Require(flaw.empty(), flaw)) return launch;
    Require(launch.scalars.empty(), "a library function has the wrong number of arguments");
    Resolve(source.call(), [&](ExprId id) { return Expr(id); });
    launch.library = std::make_shared<proto::LibraryCall>(source.call());
    return launch;
  }

  std::vector<Version> LoadVersions(const google::protobuf::RepeatedPtrField<proto::Version>& all,
                                    const Kernel& kernel) {
    std::vector<Version> versions;
    const auto serves = [&](int code) { return !gpu_ || kernel.on_host == (code > 0); };
    const int kept = gpu_ && !kernel.on_host ? 0 : code_;
    std::vector<bool> ends_unguarded(program_.code_size());
    for (int code = 0; code < program_.code_size(); ++code) ends_unguarded[code] = !serves(code);
    for (const proto::Version& version : all) {
      if (!InRange(version.code(), program_.code_size(), "code")) continue;
      Require(serves(version.code()),
              "a kernel has a version for a device that it does not run on");
      Version loaded = {version.name(), Expr(version.guard()), Expr(version.preference()),
                        Expr(version.workspace_bytes())};
      for (const proto::Launch& launch : version.launches()) {
        loaded.launches.push_back(LoadLaunch(launch, version.code(), kernel));
      }
      ends_unguarded[version.code()] =
          HasOp(loaded.guard, ExprOp::kConstant) && plan_.constants[loaded.guard] != 0;
      if (version.code() == kept) versions.push_back(std::move(loaded));
    }
    if (std::ranges::find(ends_unguarded, false) != ends_unguarded.end()) {
      Require(false, absl::StrCat(kernel.subject, " does not end with an unguarded version"));
    }
    return versions;
  }

  Joint LoadJoint(const proto::Kernel& source, const Kernel& kernel) {
    Joint joint = {Expr(source.joint().sequences()),
                   Expr(source.joint().length()),
                   {},
                   LoadVersions(source.joint().versions(), kernel)};
    for (const auto& layout : source.joint().layouts())
      joint.layouts.push_back({layout.lines(), layout.bytes()});
    Require(plan_.joint_rows && !gpu_ && joint.layouts.size() == kernel.buffers.size(),
            "a kernel's joint form does not fit it");
    for (size_t i = kernel.input_count; i < joint.layouts.size(); ++i)
      Require(joint.layouts[i].lines > 0, "a kernel's joint form has an output without rows");

    return joint;
  }

  Kernel LoadKernel(const proto::Kernel& source) {
    Kernel kernel = {.name = source.name(),
                     .kind = source.kind(),
                     .subject = absl::StrCat("kernel '", source.name(), "'"),
                     .flops = Expr(source.flops()),
                     .bytes = Expr(source.bytes()),
                     .on_host = !source.host_reason().empty()};
    Require(!kernel.on_host || HasHostCode(), "a kernel is for the host of a GPU, but no code is");
    if (!source.nodes().empty()) absl::StrAppend(&kernel.subject, " (", source.nodes(0), ")");
    for (const uint32_t id : source.inputs()) {
      kernel.buffers.push_back(kernel.on_host ? BufferOf({BufferKind::kHost, BufferKind::kWeight},
                                                         id, "read on the host")
                                              : Readable(id));
    }
    for (const uint32_t id : source.outputs()) {
      kernel.buffers.push_back(
          kernel.on_host ? BufferOf({BufferKind::kHost}, id, "written on the host") : Writable(id));
    }
    for (const proto::Fault& fault : source.faults()) {
      kernel.faults.push_back({fault.origin(), fault.message()});
    }
    kernel.input_count = source.inputs_size();
    kernel.versions = LoadVersions(source.versions(), kernel);
    if (source.has_joint()) kernel.joint = LoadJoint(source, kernel);
    return kernel;
  }

  Copy LoadCopy(const proto::Copy& source) {
    Copy copy = {source.from(), source.to(), Expr(source.bytes())};
    if (source.has_to_offset()) copy.to_offset = Expr(source.to_offset());
    if (IsHost(source.to())) {
      copy.kind = ral::CopyKind::kDeviceToHost;
    } else if (IsHost(source.from())) {
      copy.kind = ral::CopyKind::kHostToDevice;
    }
    if (copy.kind != ral::CopyKind::kHostToDevice) copy.from = Readable(source.from());
    if (copy.kind != ral::CopyKind::kDeviceToHost) copy.to = Writable(source.to());
    return copy;
  }

  Step LoadStep(const proto::Step& step, int depth) {
    switch (step.action_case()) {
      case proto::Step::kEvaluate:
        return {LoadEvaluate(step.evaluate())};
      case proto::Step::kKernel:
        return {LoadKernel(step.kernel())};
      case proto::Step::kAllocate:
        return {LoadAllocate(step.allocate())};
      case proto::Step::kRelease:
        return {Release{
            BufferOf({BufferKind::kPool, BufferKind::kHost}, step.release().buffer(), "released")}};
      case proto::Step::kCopy:
        return {LoadCopy(step.copy())};
      case proto::Step::kAppend:
        Require(step.append().from() != step.append().to(), "a buffer is appended to itself");
        return {Append{Readable(step.append().from()), Pooled(step.append().to(), "appended to"),
                       Expr(step.append().bytes())}};
      case proto::Step::kMove:
        return {Move{Pooled(step.move().from(), "moved"), Pooled(step.move().to(), "moved to")}};
      case proto::Step::kBind:
        Require(
            step.bind().limits().empty() || step.bind().limits_size() == step.bind().symbols_size(),
            "a binding does not have one limit for each symbol");
        return {Bind{Readable(step.bind().buffer()), Symbols(step.bind().symbols()),
                     Exprs(step.bind().limits())}};
      case proto::Step::kAssign:
        Require(step.assign().symbols_size() == step.assign().values_size(),
                "an assignment does not have one value for each symbol");
        return {Assign{Symbols(step.assign().symbols()), Exprs(step.assign().values())}};
      case proto::Step::kBranch:
        return {Branch{
            Expr(step.branch().condition()), LoadSteps(step.branch().then_steps(), depth + 1),
            LoadSteps(step.branch().else_steps(), depth + 1), step.branch().is_shortcut()}};
      case proto::Step::kLoop:
        return {Loop{Symbol(step.loop().condition()), LoadSteps(step.loop().steps(), depth + 1)}};
      case proto::Step::ACTION_NOT_SET:
        break;
    }
    Require(false, "a step is of an unknown kind");
    return {};
  }

  std::vector<Step> LoadSteps(const Steps& source, int depth) {
    std::vector<Step> steps;
    if (depth > kMaxNesting) {
      Require(false, absl::StrCat("its branches and loops nest more than ", kMaxNesting, " deep"));
      return steps;
    }
    steps.reserve(source.size());
    for (const proto::Step& step : source) steps.push_back(LoadStep(step, depth));
    return steps;
  }

  const proto::Program& program_;
  uint64_t weight_bytes_;
  bool gpu_;
  int code_;  // The CPU code whose versions are kept
  Plan plan_;
  std::vector<bool> unclaimed_;  // For each buffer
  std::set<absl::string_view> input_names_;
  std::set<ExprId> device_symbols_;
  std::string flaw_;
};

}  // namespace

absl::StatusOr<Plan> LoadPlan(const proto::VerifiedFile& file, int code) {
  return PlanLoader(file, code).Load();
}

}  // namespace pliant::runtime
