#include "compiler/plan/planner.h"

#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "compiler/plan/constraints.h"
#include "compiler/plan/deferral.h"
#include "compiler/plan/expr_table.h"
#include "compiler/plan/joint.h"
#include "compiler/plan/kernels.h"
#include "compiler/plan/placement.h"
#include "compiler/plan/signature.h"
#include "compiler/plan/storage.h"
#include "compiler/plan/weights.h"
#include "compiler/transforms/scopes.h"
#include "ir/kernels/ops.h"
#include "shape_analysis/status.h"

namespace pliant::plan {
namespace {

using mlir::Operation;
using mlir::Value;
using shape::Expr;
using Steps = google::protobuf::RepeatedPtrField<proto::Step>;
using BufferIds = llvm::SmallVector<uint32_t>;

void Release(uint32_t buffer, Steps& steps) { steps.Add()->mutable_release()->set_buffer(buffer); }

// Whether `loop` runs iteration number `iteration`, given its latest condition.
Expr Runs(ir::LoopOp loop, Expr iteration, Expr condition) {
  return shape::And(shape::NotEqual(condition, 0), shape::Less(iteration, loop.getTripCount()));
}

// Walks the model once. Each segment gets one Evaluate step, which is open while the segment's
// other steps add their expressions, and closed before any region or later segment adds its own.
class Planner {
 public:
  Planner(ir::ModelOp model, const fusion::Proofs& proofs,
          llvm::ArrayRef<codegen::Generator*> generators, bool join_calls, proto::Program& program)
      : model_(model),
        program_(program),
        facts_(model),
        placement_(model, facts_, proofs, generators),
        storage_(AssignStorage(model, facts_)),
        names_(NameKernels(model)),
        exprs_(program),
        weights_(program),
        signature_(model, facts_, storage_, exprs_, program),
        joint_(model, placement_),
        joins_(join_calls || model.getCarries()) {}

  // Returns the elements of the weights.
  absl::StatusOr<std::vector<ir::Bytes>> Run();

 private:
  void AddDeviceSymbols();
  void AddArena();
  void FinishOutputs(Steps& steps);

  void OpenSegment(Operation* first, Steps& steps);
  void CloseSegment() { open_->set_end(exprs_.size()); }
  void AddCheck(ir::CheckOp op);

  // Plans all but the terminator, and leaves the last segment open.
  void PlanOps(mlir::Block& block, Steps& steps);
  void PlanRegion(mlir::Region& region, Steps& steps, llvm::function_ref<void()> plan_terminator);
  void PlanKernel(Operation* op, Steps& steps);
  void PlanHostKernel(Operation* op, Steps& steps);
  proto::Kernel& AddKernel(Operation* op, const BufferIds& inputs, const BufferIds& outputs,
                           Steps& steps);
  // The buffer of a kernel's result, ready to be written.
  uint32_t PlaceResult(Value result, Steps& steps, bool in_place = false);
  void PlanBind(ir::BindOp op, Steps& steps);
  void PlanIf(ir::IfOp op, Steps& steps);
  void PlanLoop(ir::LoopOp op, Steps& steps);
  void PlanTurnsAtOnce(ir::LoopOp op, Steps& steps);
  void PlanContinue(ir::LoopOp op, const BufferIds& results, const shape::Dims& filled,
                    Expr running, Steps& steps);

  // Gives each of `values`, which are operands of `terminator`, to the buffer at its position
  // in `targets`. All happen at once, so a value may be in one of the targets.
  void HandOver(Operation* terminator, mlir::ValueRange values, llvm::ArrayRef<uint32_t> targets,
                Steps& steps);
  // Gives each of `symbols` that is a dim of one of `targets` the matching dim of `values`.
  void AssignDims(llvm::ArrayRef<Expr> symbols, mlir::ValueRange targets, mlir::ValueRange values,
                  proto::Assign& step);
  void Assign(Expr symbol, Expr value, proto::Assign& step);
  proto::Allocate& Allocate(uint32_t buffer, Expr bytes, Steps& steps);
  void CopyTo(uint32_t buffer, Value value, Steps& steps);
  proto::Copy& Copy(uint32_t from, uint32_t to, Expr bytes, Steps& steps);
  void ReleaseAfter(Operation* op, Steps& steps, llvm::ArrayRef<uint32_t> moved = {});

  uint32_t NewBuffer(proto::Buffer::Kind kind);
  uint32_t OutputOrPoolFor(Value result);
  uint32_t BufferOf(Value value);
  bool IsPooled(uint32_t id) const { return program_.buffers(id).kind() == proto::Buffer::POOL; }

  ir::ModelOp model_;
  proto::Program& program_;
  const ir::ShapeFacts facts_;
  const Placement placement_;
  const Storage storage_;
  const llvm::DenseMap<Operation*, std::string> names_;
  ExprTable exprs_;
  WeightTable weights_;
  SignatureWriter signature_;
  JointKernels joint_;
  const bool joins_;
  absl::flat_hash_set<Expr> input_dims_;
  llvm::DenseMap<Value, uint32_t> buffers_;       // By owner
  llvm::DenseMap<Value, uint32_t> host_buffers_;  // Results that another host kernel reads
  proto::Evaluate* open_ = nullptr;
  absl::Status status_;
};

absl::StatusOr<std::vector<ir::Bytes>> Planner::Run() {
  Steps& steps = *program_.mutable_steps();
  for (Expr symbol : InputSymbols(model_)) input_dims_.insert(symbol);
  OpenSegment(&model_.getBody()->front(), steps);
  signature_.Begin(weights_);
  for (auto [argument, input] :
       llvm::zip_equal(model_.getBody()->getArguments(), *program_.mutable_inputs())) {
    input.set_buffer(buffers_[argument] = NewBuffer(proto::Buffer::INPUT));
  }
  for (proto::Output& output : *program_.mutable_outputs())
    output.set_buffer(NewBuffer(proto::Buffer::OUTPUT));
  AddDeviceSymbols();
  AddArena();
  PlanOps(*model_.getBody(), steps);
  FinishOutputs(steps);
  CloseSegment();
  PLIANT_RETURN_IF_ERROR(status_);
  PLIANT_RETURN_IF_ERROR(joint_.Finish(exprs_, program_));

  DescribeConstraints(model_, facts_, program_);
  for (codegen::Generator* generator : placement_.generators()) {
    PLIANT_ASSIGN_OR_RETURN(*program_.add_code(), generator->Finish());
  }
  return weights_.LayOut();
}

void Planner::AddDeviceSymbols() {
  if (placement_.in_host_memory()) return;
  const codegen::DeviceSymbols& symbols = placement_.generators().front()->device_symbols();
  proto::DeviceSymbols& ids = *program_.mutable_device_symbols();
  ids.set_units(exprs_.Add(symbols.units));
  ids.set_scratch_bytes(exprs_.Add(symbols.scratch_bytes));
  ids.set_has_matmul(exprs_.Add(symbols.has_matmul));
  for (const auto& [name, symbol] : symbols.abilities) {
    proto::DeviceSymbols::Ability& ability = *ids.add_abilities();
    ability.set_name(name);
    ability.set_symbol(exprs_.Add(symbol));
  }
}

void Planner::AddArena() {
  program_.set_arena_bytes(exprs_.Add(storage_.arena_bytes));
  for (auto [value, place] : storage_.arena) {
    proto::Buffer& buffer =
        *program_.mutable_buffers(buffers_[value] = NewBuffer(proto::Buffer::ARENA));
    buffer.set_offset(exprs_.Add(place.offset));
    buffer.set_bytes(exprs_.Add(place.bytes));
  }
}

void Planner::FinishOutputs(Steps& steps) {
  signature_.Finish();
  for (auto [value, output] :
       llvm::zip_equal(model_.getBody()->getTerminator()->getOperands(), program_.outputs())) {
    if (BufferOf(value) != output.buffer()) CopyTo(output.buffer(), value, steps);
  }
}

void Planner::OpenSegment(Operation* first, Steps& steps) {
  open_ = steps.Add()->mutable_evaluate();
  open_->set_begin(exprs_.size());
  for (ir::CheckOp check : transforms::ChecksOfSegment(first)) AddCheck(check);
}

void Planner::AddCheck(ir::CheckOp op) {
  const Expr condition = op.getCondition();
  proto::Check& check = *open_->add_checks();
  check.set_condition(exprs_.Add(condition));
  check.set_origin(ir::OriginOf(op));
  check.set_message(op.getMessage().str());
  exprs_.AddAll(op.getValues(), *check.mutable_values());
  if (op.getRemedy()) {
    check.mutable_remedy()->set_when(exprs_.Add(*op.getWhen()));
    check.mutable_remedy()->set_assume(op.getRemedy()->str());
    return;
  }
  // Elsewhere a bound holds only for some calls, and is not the model's.
  if (op->getParentOp() != model_) return;
  if (condition.symbols().size() != 1 || !input_dims_.contains(condition.symbols()[0])) return;
  if (const std::optional<shape::Range> range = AsRange(condition)) {
    check.mutable_bounds()->set_symbol(exprs_.Add(condition.symbols()[0]));
    check.mutable_bounds()->set_min(range->min);
    check.mutable_bounds()->set_max(range->max);
  }
}

void Planner::PlanOps(mlir::Block& block, Steps& steps) {
  for (Operation& op : block.without_terminator()) {
    llvm::TypeSwitch<Operation*>(&op)
        .Case<ir::ConstantOp, ir::ReshapeOp, ir::CheckOp>([](Operation*) {})
        .Case([&](ir::BindOp bind) { PlanBind(bind, steps); })
        .Case([&](ir::IfOp branch) { PlanIf(branch, steps); })
        .Case([&](ir::LoopOp loop) {
          RunsAtOnce(loop) ? PlanTurnsAtOnce(loop, steps) : PlanLoop(loop, steps);
        })
        .Default([&](Operation* kernel) { PlanKernel(kernel, steps); });
    ReleaseAfter(&op, steps);
    if (ir::EndsSegment(&op)) OpenSegment(op.getNextNode(), steps);
  }
}

void Planner::PlanRegion(mlir::Region& region, Steps& steps,
                         llvm::function_ref<void()> plan_terminator) {
  exprs_.EnterRegion();
  OpenSegment(&region.front().front(), steps);
  PlanOps(region.front(), steps);
  plan_terminator();
  CloseSegment();
  exprs_.LeaveRegion();
}

void Planner::PlanKernel(Operation* op, Steps& steps) {
  if (!IsKernel(op)) {
    return status_.Update(codegen::CompilerBug(ir::OriginOf(op) + " is in no kernel"));
  }
  if (placement_.OnHost(op)) return PlanHostKernel(op, steps);
  absl::StatusOr<VersionsByCode> overwriting;
  BufferIds inputs;
  BufferIds outputs;
  for (Value result : op->getResults()) {
    // The host's library sees for itself that two buffers are one, and so does the copy that a
    // launch's result starts as. A device needs other versions.
    const Value start = ir::pk::StartOf(result);
    bool in_place = signature_.CanBeInPlace(result);
    if (in_place && !start && !placement_.in_host_memory())
      in_place = (overwriting = placement_.InPlaceVersionsOf(op)).ok();
    outputs.push_back(PlaceResult(result, steps, in_place));
    if (start) Copy(BufferOf(start), outputs.back(), BytesOf(result), steps);
  }
  for (Value operand : op->getOperands()) inputs.push_back(BufferOf(operand));
  for (ir::BindOp table : TablesOf(op)) inputs.push_back(BufferOf(table.getInput()));
  proto::Kernel& kernel = AddKernel(op, inputs, outputs, steps);
  if (overwriting.ok())
    status_.Update(AddVersions(overwriting, exprs_, *kernel.mutable_in_place()));
}

void Planner::PlanHostKernel(Operation* op, Steps& steps) {
  BufferIds inputs;
  BufferIds outputs;
  BufferIds temporaries;
  for (Value operand : op->getOperands()) {
    const Value owner = OwnerOf(operand);
    if (owner.getDefiningOp<ir::ConstantOp>()) {
      inputs.push_back(BufferOf(owner));
    } else if (host_buffers_.contains(owner)) {
      inputs.push_back(host_buffers_[owner]);
    } else {
      temporaries.push_back(inputs.emplace_back(NewBuffer(proto::Buffer::HOST)));
      CopyTo(inputs.back(), operand, steps);
    }
  }
  for (Value result : op->getResults()) {
    Allocate(outputs.emplace_back(NewBuffer(proto::Buffer::HOST)), BytesOf(result), steps);
    if (const Value start = ir::pk::StartOf(result))
      Copy(BufferOf(start), outputs.back(), BytesOf(result), steps);
  }
  AddKernel(op, inputs, outputs, steps);
  for (auto [result, buffer] : llvm::zip_equal(op->getResults(), outputs)) {
    const Placement::Readers readers = placement_.ReadersOf(result);
    const bool in_place = ir::pk::StartOf(result) && signature_.CanBeInPlace(result);
    if (readers.device) Copy(buffer, PlaceResult(result, steps, in_place), BytesOf(result), steps);
    if (readers.host) {
      host_buffers_[result] = buffer;
    } else {
      temporaries.push_back(buffer);
    }
  }
  for (uint32_t buffer : temporaries) Release(buffer, steps);
}

proto::Kernel& Planner::AddKernel(Operation* op, const BufferIds& inputs, const BufferIds& outputs,
                                  Steps& steps) {
  proto::Kernel& kernel = *steps.Add()->mutable_kernel();
  kernel.set_name(names_.at(op));
  kernel.mutable_inputs()->Add(inputs.begin(), inputs.end());
  kernel.mutable_outputs()->Add(outputs.begin(), outputs.end());
  kernel.set_host_reason(placement_.HostReason(op));
  DescribeKernel(op, exprs_, kernel);
  status_.Update(AddVersions(placement_.VersionsOf(op), exprs_, *kernel.mutable_versions()));
  if (joins_) joint_.Add(op, exprs_, kernel);
  return kernel;
}

uint32_t Planner::PlaceResult(Value result, Steps& steps, bool in_place) {
  if (storage_.arena.contains(result)) return BufferOf(result);
  if (const Value whole = WholeOf(result)) {
    const uint32_t buffer = BufferOf(whole);
    return buffers_[result] = buffer;
  }
  const uint32_t buffer = OutputOrPoolFor(result);
  const Expr bytes = BytesForAllTurns(result, BytesOf(result));
  signature_.DescribeAllocation(result, in_place, Allocate(buffer, bytes, steps));
  return buffer;
}

void Planner::PlanBind(ir::BindOp op, Steps& steps) {
  if (op.getDeferred()) {
    proto::Assign& most = *steps.Add()->mutable_assign();
    for (auto [symbol, limit] : llvm::zip_equal(op.getSymbols(), *op.getLimits()))
      Assign(symbol, limit, most);
    return CloseSegment();
  }
  proto::Bind& bind = *steps.Add()->mutable_bind();
  bind.set_buffer(BufferOf(op.getInput()));
  exprs_.AddAll(op.getSymbols(), *bind.mutable_symbols());
  if (op.getLimits()) exprs_.AddAll(*op.getLimits(), *bind.mutable_limits());
  if (op.getFirst()) bind.set_offset(exprs_.Add(*op.getFirst() * ir::ByteSize(ir::DType::kI64)));
  CloseSegment();
}

void Planner::PlanTurnsAtOnce(ir::LoopOp op, Steps& steps) {
  for (Value result : op.getResults()) PlaceResult(result, steps);
  Assign(op.getIteration(), op.getTripCount(), *steps.Add()->mutable_assign());
  CloseSegment();
  PlanRegion(op.getBodyRegion(), steps,
             [&] { ReleaseAfter(op.getBody()->getTerminator(), steps); });
}

void Planner::PlanIf(ir::IfOp op, Steps& steps) {
  BufferIds results;
  for (Value result : op.getResults()) results.push_back(OutputOrPoolFor(result));
  proto::Branch& branch = *steps.Add()->mutable_branch();
  branch.set_is_shortcut(op.getShortcut());
  branch.set_condition(exprs_.Add(op.getCondition()));
  CloseSegment();
  const auto plan = [&](mlir::Region& region, Steps& inner) {
    PlanRegion(region, inner, [&] {
      Operation* yield = region.front().getTerminator();
      HandOver(yield, yield->getOperands(), results, inner);
      if (op.getSymbols().empty()) return;
      AssignDims(op.getSymbols(), op.getResults(), yield->getOperands(),
                 *inner.Add()->mutable_assign());
    });
  };
  plan(op.getThenRegion(), *branch.mutable_then_steps());
  plan(op.getElseRegion(), *branch.mutable_else_steps());
}

// A carried value stays in the buffer of its result, so no iterations at all need nothing more.
void Planner::PlanLoop(ir::LoopOp op, Steps& steps) {
  shape::ExprContext& context = ir::ExprsOf(op.getContext());
  const Expr zero = context.Constant(0);
  const Expr running = context.Fresh(shape::SymbolKind::kValue, "running");
  BufferIds results;
  shape::Dims filled;  // For each result that is concatenated, a symbol for its bytes so far
  for (mlir::OpResult result : op.getResults()) {
    const bool concatenates = op.Concatenates(result);
    results.push_back(concatenates ? PlaceResult(result, steps) : OutputOrPoolFor(result));
    filled.push_back(concatenates ? context.Fresh(shape::SymbolKind::kDim, "filled") : Expr());
  }
  for (auto [argument, init, buffer] :
       llvm::zip(op.getBody()->getArguments(), op.getInits(), results)) {
    buffers_[argument] = buffer;
    CopyTo(buffer, init, steps);
  }
  for (size_t i = op.getInits().size(); i < results.size(); ++i) {
    if (!filled[i]) Allocate(results[i], zero, steps);
  }

  proto::Assign& start = *steps.Add()->mutable_assign();
  AssignDims(op.getSymbols(), op.getBody()->getArguments(), op.getInits(), start);
  Assign(op.getIteration(), zero, start);
  for (Expr symbol : filled) {
    if (symbol) Assign(symbol, zero, start);
  }
  Assign(running, Runs(op, zero, op.getCondition()), start);

  proto::Loop& loop = *steps.Add()->mutable_loop();
  loop.set_condition(exprs_.Add(running));
  CloseSegment();
  Steps& body = *loop.mutable_steps();
  PlanRegion(op.getBodyRegion(), body, [&] { PlanContinue(op, results, filled, running, body); });
}

void Planner::PlanContinue(ir::LoopOp op, const BufferIds& results, const shape::Dims& filled,
                           Expr running, Steps& steps) {
  auto next = mlir::cast<ir::ContinueOp>(op.getBody()->getTerminator());
  const size_t carried = op.getInits().size();
  for (size_t i = carried; i < results.size(); ++i) {
    const Value part = next.getValues()[i];
    if (filled[i]) {
      Copy(BufferOf(part), results[i], BytesOf(part), steps).set_to_offset(exprs_.Add(filled[i]));
      continue;
    }
    proto::Append& append = *steps.Add()->mutable_append();
    append.set_from(BufferOf(part));
    append.set_to(results[i]);
    append.set_bytes(exprs_.Add(BytesOf(part)));
  }
  const mlir::ValueRange values = next.getValues().take_front(carried);
  HandOver(next, values, llvm::ArrayRef(results).take_front(carried), steps);

  proto::Assign& advance = *steps.Add()->mutable_assign();
  AssignDims(op.getSymbols(), op.getBody()->getArguments(), values, advance);
  Assign(op.getIteration(), op.getIteration() + 1, advance);
  for (auto [symbol, part] : llvm::zip_equal(filled, next.getValues())) {
    if (symbol) Assign(symbol, symbol + BytesOf(part), advance);
  }
  Assign(running, Runs(op, op.getIteration() + 1, next.getCondition()), advance);
}

void Planner::HandOver(Operation* terminator, mlir::ValueRange values,
                       llvm::ArrayRef<uint32_t> targets, Steps& steps) {
  const llvm::SmallVector<Value, 2> dead = storage_.dead_after.lookup(terminator);
  BufferIds from;
  BufferIds to;
  for (auto [value, target] : llvm::zip_equal(values, targets)) {
    uint32_t source = BufferOf(value);
    if (source == target) continue;
    if (!IsPooled(target)) {
      CopyTo(target, value, steps);
      continue;
    }
    const bool movable = IsPooled(source) && llvm::is_contained(dead, OwnerOf(value)) &&
                         !llvm::is_contained(from, source);
    if (!movable) {
      source = NewBuffer(proto::Buffer::POOL);
      CopyTo(source, value, steps);
    }
    from.push_back(source);
    to.push_back(target);
  }
  for (auto [source, target] : llvm::zip_equal(from, to)) {
    proto::Move& move = *steps.Add()->mutable_move();
    move.set_from(source);
    move.set_to(target);
  }
  ReleaseAfter(terminator, steps, from);
}

void Planner::AssignDims(llvm::ArrayRef<Expr> symbols, mlir::ValueRange targets,
                         mlir::ValueRange values, proto::Assign& step) {
  absl::flat_hash_set<Expr> waiting(symbols.begin(), symbols.end());
  for (auto [target, value] : llvm::zip_equal(targets, values)) {
    for (auto [dim, size] : llvm::zip_equal(ir::DimsOf(target), ir::DimsOf(value))) {
      if (waiting.erase(dim) != 0) Assign(dim, size, step);
    }
  }
}

void Planner::Assign(Expr symbol, Expr value, proto::Assign& step) {
  step.add_symbols(exprs_.Add(symbol));
  step.add_values(exprs_.Add(value));
}

proto::Allocate& Planner::Allocate(uint32_t buffer, Expr bytes, Steps& steps) {
  proto::Allocate& allocate = *steps.Add()->mutable_allocate();
  allocate.set_buffer(buffer);
  allocate.set_bytes(exprs_.Add(bytes));
  return allocate;
}

void Planner::CopyTo(uint32_t buffer, Value value, Steps& steps) {
  Allocate(buffer, BytesOf(value), steps);
  Copy(BufferOf(value), buffer, BytesOf(value), steps);
}

proto::Copy& Planner::Copy(uint32_t from, uint32_t to, Expr bytes, Steps& steps) {
  proto::Copy& copy = *steps.Add()->mutable_copy();
  copy.set_from(from);
  copy.set_to(to);
  copy.set_bytes(exprs_.Add(bytes));
  return copy;
}

void Planner::ReleaseAfter(Operation* op, Steps& steps, llvm::ArrayRef<uint32_t> moved) {
  for (Value dead : storage_.dead_after.lookup(op)) {
    if (const auto kept = host_buffers_.find(dead); kept != host_buffers_.end()) {
      Release(kept->second, steps);
    }
    if (!buffers_.contains(dead)) continue;  // It never left the host.
    const uint32_t buffer = BufferOf(dead);
    if (!IsPooled(buffer) || llvm::is_contained(moved, buffer)) continue;
    Release(buffer, steps);
  }
}

uint32_t Planner::NewBuffer(proto::Buffer::Kind kind) {
  program_.add_buffers()->set_kind(kind);
  return program_.buffers_size() - 1;
}

uint32_t Planner::OutputOrPoolFor(Value result) {
  const auto output = storage_.outputs.find(result);
  return buffers_[result] = output == storage_.outputs.end()
                                ? NewBuffer(proto::Buffer::POOL)
                                : program_.outputs(output->second).buffer();
}

// A constant gets its buffer at its first use, which puts the weights in the order of the steps.
uint32_t Planner::BufferOf(Value value) {
  const Value owner = OwnerOf(value);
  if (const auto found = buffers_.find(owner); found != buffers_.end()) return found->second;
  auto constant = owner.getDefiningOp<ir::ConstantOp>();
  PLIANT_CHECK(constant);
  const uint32_t id = buffers_[owner] = NewBuffer(proto::Buffer::WEIGHT);
  program_.mutable_buffers(id)->set_weight(weights_.Add(constant));
  return id;
}

}  // namespace

absl::StatusOr<PlannedModel> Plan(ir::ModelOp model, const fusion::Proofs& proofs,
                                  llvm::ArrayRef<codegen::Generator*> generators, bool join_calls) {
  PlannedModel planned;
  PLIANT_ASSIGN_OR_RETURN(planned.elements,
                          Planner(model, proofs, generators, join_calls, planned.program).Run());
  return planned;
}

}  // namespace pliant::plan
