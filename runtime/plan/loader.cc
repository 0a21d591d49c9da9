#include "runtime/plan/loader.h"

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "ral/driver.h"
#include "runtime/call/errors.h"
#include "runtime/plan/plan_checker.h"

namespace pliant::runtime {
namespace {

static_assert(static_cast<int>(ExprOp::kUndefined) == proto::Expr::Op_MAX);
static_assert(static_cast<int>(BufferKind::kHost) == proto::Buffer::Kind_MAX);

// The bytes of a packed weight. Absent if it cannot have the layout PANELS_16.
std::optional<int64_t> PanelBytes(const proto::Weight& weight) {
  constexpr int64_t kWidth = 16;
  constexpr int64_t kGroupMultiple = 16;
  constexpr std::pair<proto::DType, int64_t> kRowsInGroup[] = {
      {proto::FLOAT32, 1}, {proto::FLOAT16, 1}, {proto::BFLOAT16, 2},
      {proto::INT8, 4},    {proto::UINT8, 4},   {proto::UINT4, 8}};
  const auto* known =
      std::ranges::find_if(kRowsInGroup, [&](auto each) { return each.first == weight.dtype(); });
  if (known == std::end(kRowsInGroup) || weight.dims_size() != 2 || weight.dims(0) < 0 ||
      weight.dims(1) < 0) {
    return std::nullopt;
  }
  const auto parts = [](int64_t count, int64_t size) {
    return count / size + (count % size != 0 ? 1 : 0);
  };
  const int64_t multiple = known->second == 1 ? 1 : kGroupMultiple;
  const int64_t group_bytes = weight.dtype() == proto::FLOAT16 ? 2 : 4;
  return TensorBytes(DType::kUInt8, {parts(weight.dims(1), kWidth),
                                     parts(weight.dims(0), known->second * multiple),
                                     multiple * kWidth * group_bytes});
}

// Loads the tables and the signature, which the steps then refer to.
class PlanLoader {
 public:
  PlanLoader(const proto::VerifiedFile& file, int code)
      : program_(file.program()),
        weight_bytes_(file.weights().size()),
        code_(code),
        check_(program_, plan_) {}

  absl::StatusOr<Plan> Load() && {
    check_.Require((check_.ForDevice() ? 0 : code_) < program_.code_size(), "it has no code");
    for (const proto::Expr& expr : program_.exprs()) LoadExpr(expr);
    LoadDevice();
    for (const proto::Weight& weight : program_.weights()) LoadWeight(weight);
    for (const proto::Buffer& buffer : program_.buffers()) LoadBuffer(buffer);
    for (const proto::Input& input : program_.inputs()) LoadInput(input);
    for (const proto::Output& output : program_.outputs()) LoadOutput(output);
    check_.Require(std::ranges::find(unclaimed_, true) == unclaimed_.end(),
                   "an input or output buffer belongs to no input or output");
    if (program_.has_entropy()) {
      plan_.entropy = {check_.Symbol(program_.entropy().seed()),
                       check_.Symbol(program_.entropy().call_number())};
    }
    plan_.assumed = program_.assumed();
    for (const proto::Carry& carry : program_.carries()) LoadCarry(carry);
    if (program_.has_positions())
      plan_.positions = {check_.Expr(program_.positions().count()),
                         check_.Symbol(program_.positions().kept())};
    if (program_.has_joint_rows()) {
      plan_.joint_rows = {check_.Symbol(program_.joint_rows().symbol()),
                          LoadEvaluate(program_.joint_rows().evaluate(), check_)};
    }
    plan_.arena_bytes = check_.Expr(program_.arena_bytes());
    plan_.steps = LoadSteps(code_, check_);
    check_.Require(!program_.steps().empty() && program_.steps(0).has_evaluate(),
                   "its first step does not evaluate shapes");
    if (!check_.flaw().empty()) return MalformedPlan(check_.flaw());
    plan_.prologue = std::get<Evaluate>(std::move(plan_.steps.front().action));
    plan_.steps.erase(plan_.steps.begin());
    return std::move(plan_);
  }

 private:
  // Gives a buffer to input or output number `index`.
  BufferId Claim(BufferKind kind, uint32_t id, size_t index) {
    check_.BufferOf({kind}, id, kind == BufferKind::kInput ? "an input" : "an output");
    if (id < unclaimed_.size() &&
        check_.Require(unclaimed_[id], "two inputs or outputs share a buffer")) {
      unclaimed_[id] = false;
      plan_.buffers[id].index = index;
    }
    return id;
  }

  DType Type(proto::DType dtype) {
    const std::optional<DType> known = DTypeFromOnnx(dtype);
    check_.Require(known.has_value(), "a tensor has an unknown element type");
    return known.value_or(DType::kUnspecified);
  }

  DimSpec Dim(ExprId id, absl::string_view text) {
    if (check_.HasOp(id, ExprOp::kConstant)) {
      return {plan_.constants[id], absl::StrCat(*plan_.constants[id])};
    }
    if (text.empty())
      text = check_.HasOp(id, ExprOp::kSymbol) ? program_.exprs(id).name().c_str() : "?";
    return {std::nullopt, std::string(text)};
  }

  void LoadExpr(const proto::Expr& expr) {
    ExprEntry entry;
    if (check_.Require(proto::Expr::Op_IsValid(expr.op()),
                       "an expression has an unknown operator")) {
      entry.op = static_cast<ExprOp>(expr.op());
    }
    if (check_.Require(expr.operands_size() == OperandCount(entry.op),
                       "an expression has the wrong number of operands")) {
      std::ranges::copy(expr.operands(), entry.operands.begin());
    }
    for (const uint32_t operand : expr.operands()) {
      check_.Require(operand < plan_.exprs.size(),
                     "an expression comes before one of its operands");
    }
    plan_.exprs.push_back(entry);
    plan_.constants.push_back(entry.op == ExprOp::kConstant ? Value(expr.constant()) : Value());
  }

  void LoadDevice() {
    for (int i = 0; i < program_.code_size(); ++i) {
      const ral::Driver* driver = ral::FindDriver(program_.code(i).target());
      check_.Require(
          driver == nullptr || driver->shares_host_memory == (i > 0 || !check_.ForDevice()),
          check_.ForDevice()
              ? "it is for a GPU, but does not list one GPU code and then CPU codes"
              : "it has code for a device with its own memory, but no symbols for one");
    }
    if (!check_.ForDevice()) return;
    const proto::DeviceSymbols& ids = program_.device_symbols();
    plan_.device_symbols = {check_.DeviceSymbol(ids.units()),
                            check_.DeviceSymbol(ids.scratch_bytes()),
                            check_.DeviceSymbol(ids.has_matmul())};
    for (const proto::DeviceSymbols::Ability& ability : ids.abilities()) {
      plan_.device_symbols->abilities.emplace_back(ability.name(),
                                                   check_.DeviceSymbol(ability.symbol()));
    }
  }

  void LoadWeight(const proto::Weight& weight) {
    check_.Require(
        weight.offset() <= weight_bytes_ && weight.bytes() <= weight_bytes_ - weight.offset(),
        "a weight lies outside the file");
    check_.Require(weight.offset() % PLIANT_BUFFER_ALIGNMENT == 0 || weight.bytes() == 0,
                   "a weight is not aligned");
    check_.Require(proto::Weight::Layout_IsValid(weight.layout()),
                   "a weight has an unknown layout");
    check_.Require(!check_.ForDevice() || weight.layout() == proto::Weight::ROW_MAJOR,
                   "a weight for a GPU is packed");
    check_.Require(weight.layout() != proto::Weight::PANELS_16 ||
                       PanelBytes(weight) == static_cast<int64_t>(weight.bytes()),
                   "a packed weight does not fit its type and dims");
    plan_.weights.push_back({weight.offset(), weight.bytes()});
  }

  void LoadBuffer(const proto::Buffer& buffer) {
    check_.Require(proto::Buffer::Kind_IsValid(buffer.kind()), "a buffer is of an unknown kind");
    PlannedBuffer planned = {static_cast<BufferKind>(buffer.kind())};
    if (planned.kind == BufferKind::kWeight) {
      check_.InRange(buffer.weight(), plan_.weights.size(), "weight");
      planned.index = buffer.weight();
    } else if (planned.kind == BufferKind::kArena) {
      planned.offset = check_.Expr(buffer.offset());
      planned.bytes = check_.Expr(buffer.bytes());
    } else if (planned.kind == BufferKind::kHost) {
      check_.Require(check_.HasHostCode(), "a buffer is for the host of a GPU, but no code is");
    }
    plan_.buffers.push_back(planned);
    unclaimed_.push_back(planned.kind == BufferKind::kInput || planned.kind == BufferKind::kOutput);
  }

  void LoadInput(const proto::Input& source) {
    check_.Require(input_names_.insert(source.name()).second, "two inputs have the same name");
    TensorSpec spec = {source.name(), Type(source.dtype()), {}, source.has_default_weight()};
    Input input = {check_.Exprs(source.dims()),
                   Claim(BufferKind::kInput, source.buffer(), plan_.inputs.size())};
    for (const ExprId dim : input.dims) {
      check_.Require(check_.HasOp(dim, ExprOp::kSymbol) ||
                         (check_.HasOp(dim, ExprOp::kConstant) && *plan_.constants[dim] >= 0),
                     "an input dim is neither a size nor a symbol");
      if (check_.HasOp(dim, ExprOp::kSymbol)) check_.Symbol(dim);
      spec.dims.push_back(Dim(dim, ""));
    }
    input.equal_dims = source.equal_dims().empty() ? input.dims : check_.Exprs(source.equal_dims());
    check_.Require(input.equal_dims.size() == input.dims.size(),
                   "an input has other dims than its own");
    input.other_ranks = static_cast<OtherRanks>(source.other_ranks());
    check_.Require(
        input.other_ranks == OtherRanks::kInvalid || input.other_ranks == OtherRanks::kAny ||
            (proto::Input::OtherRanks_IsValid(source.other_ranks()) && input.dims.empty()),
        "an input allows other ranks that do not suit it");
    if (spec.has_default &&
        check_.InRange(source.default_weight(), plan_.weights.size(), "weight")) {
      const proto::Weight& weight = program_.weights(source.default_weight());
      input.default_weight = source.default_weight();
      input.default_dims.assign(weight.dims().begin(), weight.dims().end());
      check_.Require(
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
    plan_.outputs.push_back({check_.Exprs(source.dims()),
                             Claim(BufferKind::kOutput, source.buffer(), plan_.outputs.size())});
  }

  void LoadCarry(const proto::Carry& source) {
    if (!check_.InRange(source.input(), plan_.inputs.size(), "input") ||
        !check_.InRange(source.output(), plan_.outputs.size(), "output"))
      return;
    const TensorSpec& input = plan_.signature.inputs[source.input()];
    const TensorSpec& output = plan_.signature.outputs[source.output()];
    Carry carry = {source.input(), source.output(), static_cast<CarryKind>(source.kind())};
    carry.may_alias = source.may_alias();
    carry.overwrites = source.overwrites();
    if (source.has_axis()) carry.axis = source.axis();
    if (source.has_room())
      carry.room = {check_.Symbol(source.room().symbol()), check_.Expr(source.room().length())};
    const bool is_sound = proto::Carry::Kind_IsValid(source.kind()) &&
                          input.dtype == output.dtype && input.dims.size() == output.dims.size() &&
                          !plan_.outputs[carry.output].carry &&
                          std::ranges::count(plan_.carries, carry.input, &Carry::input) == 0 &&
                          (carry.axis ? *carry.axis < input.dims.size()
                                      : !carry.room && carry.kind != CarryKind::kExtends);
    if (!check_.Require(is_sound, "an output cannot take the place of its input") ||
        !check_.flaw().empty())
      return;
    if (carry.room) plan_.constants[carry.room->symbol] = 0;
    plan_.outputs[carry.output].carry = plan_.carries.size();
    plan_.carries.push_back(carry);
    plan_.signature.state.push_back({carry.input, carry.output});
  }

  const proto::Program& program_;
  uint64_t weight_bytes_;
  int code_;
  Plan plan_;
  PlanChecker check_;
  std::vector<bool> unclaimed_;  // For each buffer
  std::set<absl::string_view> input_names_;
};

}  // namespace

absl::StatusOr<Plan> LoadPlan(const proto::VerifiedFile& file, int code) {
  return PlanLoader(file, code).Load();
}

}  // namespace pliant::runtime
