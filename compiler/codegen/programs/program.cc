#include "compiler/codegen/programs/program.h"

#include "compiler/codegen/elements/element_types.h"
#include "compiler/codegen/elements/faults.h"
#include "llvm/ADT/TypeSwitch.h"

namespace pliant::codegen::programs {
namespace {

using mlir::Operation;

// Each element of the result is a loop of its own.
Sweep PlainProduct(Builder& b, const Product& product) {
  const auto emit = [&](const Point& point) {
    const auto load = [&](Value matrix, ir::DType dtype, Value position) {
      const mlir::Type type = MemoryType(b, dtype);
      const Value address = b.Address(matrix, type, position);
      return FromMemory(b, b.Load(type, address), dtype);
    };
    const auto factor = [&](Value matrix, Value row, int64_t columns, Value column) {
      const Value x = load(matrix, product.factor_type, b.Add(b.Mul(row, columns), column));
      return EmitCast(b, x, product.factor_type, product.sum_type);
    };
    const Value position = b.Add(b.Mul(point.row, product.columns), point.column);
    const mlir::Type type = MemoryType(b, product.sum_type);
    const auto add_term = [&](Value k, ValueRange sum) -> Values {
      const Value x = factor(product.lhs, point.row, product.depth, k);
      return {b.Add(b.Mul(x, factor(product.rhs, k, product.columns, point.column)), sum[0])};
    };
    Value sum = b.For(0, product.depth, 1, b.Constant(0, type), add_term)[0];
    if (product.accumulates) sum = b.Add(sum, load(product.sums, product.sum_type, position));
    b.Store(sum, b.Address(product.sums, type, position));
    return Value();
  };
  return {.rows = product.rows, .columns = product.columns, .emit = emit, .takes_lanes = false};
}

}  // namespace

std::optional<Launched> Launched::From(const Kernel& kernel) {
  auto launch = mlir::dyn_cast_or_null<pk::LaunchOp>(kernel.library_op);
  if (!launch) return std::nullopt;
  return Launched{kernel.results()[0].getDefiningOp<pk::LaunchOp>(), pk::KernelOf(launch)};
}

shape::Expr Launched::programs() const {
  return ir::ExprsOf(launch->getContext()).Product(pk::LaunchOp(launch).getGrid());
}

int64_t Launched::Instructions(const Target& target) const {
  constexpr int64_t kTurns = 16;
  int64_t total = 0;
  kernel->walk([&](Operation* op) {
    if (op->getNumResults() != 1) return;
    auto primitive = mlir::dyn_cast<ir::Primitive>(op);
    // Most integers are offsets, which are never computed.
    if (primitive && !ir::IsFloat(ir::DTypeOf(op->getResult(0)))) return;
    auto dot = mlir::dyn_cast<pk::DotOp>(op);
    const int64_t each = primitive ? primitive.InstructionCount()
                         : dot     ? pk::ExtentsOf(dot.getLhs())[1]
                                   : 4;
    total += llvm::divideCeil(pk::CountOf(op->getResult(0)), target.lanes) * each *
             (op->getParentOfType<pk::WhileOp>() ? kTurns : 1);
  });
  return total;
}

ValueRange Launched::fresh() const {
  return launch->getResults().drop_front(pk::LaunchOp(launch).getUpdates());
}

Program::Program(Body& body, Team& team, const Launched& launched, const BlockPlan& plan,
                 Value memory)
    : frame_(body.b, plan, memory),
      streams_(frame_, launched.kernel),
      b_(body.b),
      team_(team),
      kernel_(launched.kernel),
      fault_(body.emitter.fault()) {
  pk::LaunchOp launch = launched.launch;
  const auto add_array = [&](Value tensor, const Storage& storage) {
    frame_.registers[kernel_.getBody()->getArgument(lengths_.size())] = storage.base;
    lengths_.push_back(body.at.Emit(ir::TypeOf(tensor).elementCount()));
  };
  for (const Value input : launch.getInputs().drop_back(launch.getUpdates()))
    add_array(input, body.emitter.StorageOf(input));
  for (const Value result : launch.getResults())
    add_array(result, body.emitter.DestinationOf(result));
  for (auto [i, scalar] : llvm::enumerate(launch.getScalars()))
    Define(kernel_.getBody()->getArgument(lengths_.size() + i), body.at.Emit(scalar));
  for (const shape::Expr size : launch.getGrid()) grid_.push_back(body.at.Emit(size));
  for (auto [i, access] : llvm::enumerate(pk::AccessesOf(kernel_))) sites_[access.op] = i + 1;
  frame_.failed = b_.StackArray(b_.IntType(32), 1);
  b_.Store(b_.Constant(0, b_.IntType(32)), frame_.failed);
}

// A division costs as much as a short program, and a grid of one axis needs none.
void Program::Emit(Value number) {
  const auto divided = [&]() -> Values {
    const Value rest = b_.Apply(Binary::kDivU, number, grid_[0]);
    return {b_.Apply(Binary::kRemU, number, grid_[0]), b_.Apply(Binary::kRemU, rest, grid_[1]),
            b_.Apply(Binary::kDivU, rest, grid_[1])};
  };
  const auto on_first_axis = [&] { return Values{number, b_.Int(0), b_.Int(0)}; };
  ids_ = b_.Branch(b_.Less(number, grid_[0]), on_first_axis, divided);
  EmitOps(*kernel_.getBody());
}

void Program::Define(Value scalar, Value element) {
  frame_.registers[scalar] = element;
  frame_.forms.Add(scalar);
}

void Program::EmitOps(mlir::Block& block) {
  for (Operation& op : block.without_terminator()) EmitOp(&op);
}

void Program::EmitOp(Operation* op) {
  if (auto branch = mlir::dyn_cast<pk::IfOp>(op)) return EmitIf(branch);
  if (auto loop = mlir::dyn_cast<pk::WhileOp>(op)) return EmitWhile(loop);
  if (mlir::isa<pk::LoadOp, pk::StoreOp>(op)) {
    Check(pk::Access(op));
    streams_.Follow(pk::Access(op));
  }
  if (auto store = mlir::dyn_cast<pk::StoreOp>(op)) return EmitStore(store);

  const Value result = op->getResult(0);
  if (auto reduce = mlir::dyn_cast<ir::ReduceOp>(op)) {
    EmitReduce(reduce);
  } else if (auto dot = mlir::dyn_cast<pk::DotOp>(op); dot && frame_.plan.IsKept(dot)) {
    EmitDot(dot, frame_.plan.PlaceOf(dot));
  } else if (const llvm::ArrayRef<Value> own = frame_.plan.ComputedBy(op); !own.empty()) {
    const Sweep sweep =
        SweepOver(frame_, result, own, {}, [](Elements& /*at*/) { return Value(); });
    team_.ForEach(streams_.FetchedDuring(op, sweep));
    team_.Barrier();
  }
  pk::IsScalar(result) ? EmitScalar(op) : frame_.forms.Add(result);
}

void Program::EmitScalar(Operation* op) {
  const Value result = op->getResult(0);
  const ir::DType dtype = ir::DTypeOf(result);
  const auto compute = [&] { return Elements(frame_, {}, Zone::kMixed).Compute(result); };
  auto load = mlir::dyn_cast<pk::LoadOp>(op);
  if (auto id = mlir::dyn_cast<pk::ProgramIdOp>(op)) return Define(result, ids_[id.getAxis()]);
  if (auto size = mlir::dyn_cast<pk::ProgramsOp>(op)) return Define(result, grid_[size.getAxis()]);
  if (frame_.plan.IsKept(result)) {
    Define(result, b_.Load(MemoryType(b_, dtype), frame_.AddressOf(frame_.plan.PlaceOf(result))));
    team_.Barrier();
  } else if (load && pk::StoresTo(kernel_, load.getArray())) {
    // Another program may be writing it, and the threads must not come to disagree.
    const Value bits = team_.FromOneThread(dtype, [&] { return ToMemory(b_, compute(), dtype); });
    Define(result, FromMemory(b_, bits, dtype));
  } else {
    Define(result, compute());
  }
}

void Program::Check(const pk::Access& access) {
  const Value length = lengths_[access.array().getArgNumber()];
  const auto check = [&](Elements& at) {
    const Value offset = at.Use(access.offsets());
    const Value is_outside = b_.Not(b_.Test(Compare::kLtU, offset, length));
    const Value bad = b_.And(is_outside, at.Use(access.mask()));
    ReportFault(b_, fault_, bad, sites_.at(access.op), offset, length);
    return Value();
  };
  Value is_sound = frame_.IsSound();
  if (pk::IsScalar(access.offsets())) {
    Elements only(frame_, {}, Zone::kMixed);
    b_.If(is_sound, [&] { check(only); });
    is_sound = b_.And(is_sound, HasNoFault(b_, fault_));
  } else {
    Sweep lanes = SweepOver(frame_, access.offsets(), {}, {}, check);
    lanes.instructions = INT32_MAX;  // It seldom runs, so one copy will do.
    const Value is_in_doubt = b_.And(is_sound, b_.Not(frame_.forms.ProvesInside(access, length)));
    b_.If(is_in_doubt, [&] { team_.ForEach(lanes); });
    is_sound = b_.And(is_sound, team_.InAllThreads(HasNoFault(b_, fault_)));
  }
  b_.Store(b_.Convert(b_.Not(is_sound), b_.IntType(32), /*is_signed=*/false), frame_.failed);
}

void Program::EmitStore(pk::StoreOp store) {
  const auto write = [&](Elements& at) {
    at.Store(store);
    return Value();
  };
  if (pk::IsScalar(store.getValue())) {
    Elements only(frame_, {}, Zone::kMixed);
    team_.InOneThread([&] { write(only); });
  } else {
    team_.ForEach(SweepOver(frame_, store.getValue(), {}, {}, write, store));
  }
  team_.Barrier();
}

void Program::EmitReduce(ir::ReduceOp reduce) {
  const Value input = reduce.getInput();
  const auto term = [&](Elements& at) { return at.Use(input); };
  const Sweep sweep = streams_.FetchedDuring(
      reduce, SweepOver(frame_, input, frame_.plan.ComputedBy(reduce), input, term));
  const Reducer reducer = {reduce.getKind(), ir::DTypeOf(reduce)};
  const Value totals = frame_.AddressOf(frame_.plan.PlaceOf(reduce));
  if (SweepsAlongRows(reduce) && SweepsAlongRows(input)) {
    team_.ReduceColumns(sweep, reducer, totals);
  } else {
    team_.ReduceRows(sweep, reducer, totals);
  }
  team_.Barrier();
}

void Program::EmitDot(pk::DotOp dot, int64_t place) {
  ir::DType factor_type = ir::DTypeOf(dot.getLhs());
  const auto factor = [&](mlir::OpOperand& use) {
    const std::optional<BlockPlan::Staging> staging = frame_.plan.StagingOf(use);
    if (!staging) return frame_.AddressOf(frame_.plan.PlaceOf(use.get()));
    factor_type = staging->dtype;
    Write(use.get(), staging->place, staging->dtype);
    return frame_.AddressOf(staging->place);
  };
  const Value lhs = factor(dot.getLhsMutable());
  const Value rhs = factor(dot.getRhsMutable());
  if (dot.getSums()) Write(dot.getSums(), place, ir::DTypeOf(dot));
  const Product product = {.lhs = lhs,
                           .rhs = rhs,
                           .sums = frame_.AddressOf(place),
                           .rows = pk::ExtentsOf(dot)[0],
                           .depth = pk::ExtentsOf(dot.getLhs())[1],
                           .columns = pk::ExtentsOf(dot)[1],
                           .factor_type = factor_type,
                           .sum_type = ir::DTypeOf(dot),
                           .accumulates = dot.getSums() != nullptr};
  if (!team_.Multiply(product)) team_.ForEach(PlainProduct(b_, product));
  team_.Barrier();
}

void Program::Write(Value block, int64_t place, ir::DType dtype) {
  const BlockPlan& plan = frame_.plan;
  if (!pk::IsScalar(block) && plan.IsKept(block) && plan.PlaceOf(block) == place) return;
  if (auto dot = block.getDefiningOp<pk::DotOp>(); dot && !plan.IsKept(dot))
    return EmitDot(dot, place);
  team_.ForEach(SweepOver(frame_, block, {}, block, [&](Elements& at) {
    at.Write(EmitCast(b_, at.Use(block), ir::DTypeOf(block), dtype), dtype, block,
             frame_.AddressOf(place));
    return Value();
  }));
  team_.Barrier();
}

Values Program::HandOver(Operation* op, ValueRange targets) {
  const BlockPlan& plan = frame_.plan;
  Values scalars;
  for (mlir::OpOperand& use : op->getOpOperands()) {
    if (const auto staging = plan.StagingOf(use)) Write(use.get(), staging->place, staging->dtype);
  }
  for (auto [use, target] : llvm::zip_equal(op->getOpOperands(), targets)) {
    if (pk::IsScalar(target)) {
      scalars.push_back(frame_.registers.at(use.get()));
    } else if (!plan.StagingOf(use)) {
      Write(use.get(), plan.PlaceOf(target), ir::DTypeOf(target));
    }
  }
  for (auto [use, target] : llvm::zip_equal(op->getOpOperands(), targets)) {
    const std::optional<BlockPlan::Staging> staging = plan.StagingOf(use);
    if (!staging) continue;
    team_.ForEach(SweepOver(frame_, target, {}, {}, [&](Elements& at) {
      at.Write(at.Read(target, frame_.AddressOf(staging->place)), staging->dtype, target,
               frame_.AddressOf(plan.PlaceOf(target)));
      return Value();
    }));
    team_.Barrier();
  }
  return scalars;
}

void Program::Receive(ValueRange values, ValueRange scalars) {
  for (auto [value, scalar] : llvm::zip(llvm::make_filter_range(values, pk::IsScalar), scalars))
    Define(value, scalar);
}

void Program::EmitIf(pk::IfOp branch) {
  const auto side = [&](mlir::Region& region) {
    return [&] {
      EmitOps(region.front());
      return HandOver(region.front().getTerminator(), branch.getResults());
    };
  };
  Receive(branch.getResults(),
          b_.Branch(frame_.registers.at(branch.getCondition()), side(branch.getThenRegion()),
                    side(branch.getElseRegion())));
}

// After a failed check the loads give nothing that means anything, so no loop may wait for them.
void Program::EmitWhile(pk::WhileOp loop) {
  mlir::Block& body = *loop.getBody();
  const auto goes_on = [&](ValueRange scalars) { return b_.And(scalars[0], frame_.IsSound()); };
  const auto turn = [&](ValueRange scalars) {
    Receive(body.getArguments(), scalars);
    EmitOps(body);
    return HandOver(body.getTerminator(), loop.getResults());
  };
  Receive(loop.getResults(), b_.While(HandOver(loop, loop.getResults()), goes_on, turn));
}

}  // namespace pliant::codegen::programs
