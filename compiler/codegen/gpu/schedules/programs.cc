// The schedule of a user's kernel on a GPU. A block of threads runs one program, and each loop
// shares its elements out among them.
#include "compiler/codegen/elements/element_types.h"
#include "compiler/codegen/gpu/schedules.h"
#include "compiler/codegen/gpu/tensor_cores/fragments.h"
#include "compiler/codegen/programs/program.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace pliant::codegen::gpu {
namespace {

namespace LLVM = mlir::LLVM;
using programs::Product;
using programs::Sweep;
using shape::Expr;

// Null unless tensor cores multiply such factors without rounding them.
const Instruction* FindInstruction(const Target& target, ir::DType factor_type) {
  const auto found = llvm::find_if(target.instructions, [&](const Instruction& row) {
    return row.shape == Instruction::Shape::kFragments && row.lhs == factor_type;
  });
  return found != target.instructions.end() && ir::IsHalf(factor_type) ? &*found : nullptr;
}

class Threads : public programs::Team {
 public:
  Threads(Block& block, bool has_blocks_in_shared_memory)
      : block_(block),
        b_(block.b),
        has_blocks_in_shared_memory_(has_blocks_in_shared_memory),
        dissent_(block.ReserveScratch(1, ir::DType::kI32)),
        message_(block.ReserveScratch(1, ir::DType::kI64)) {
    InOneThread([&] { b_.Store(b_.Constant(0, b_.IntType(32)), dissent_); });
    Barrier();
  }

  void ForEach(const Sweep& sweep) override {
    block_.ShareOut(sweep.rows * sweep.columns, [&](Value number) {
      sweep.emit({b_.Apply(Binary::kDivU, number, sweep.columns),
                  b_.Apply(Binary::kRemU, number, sweep.columns)});
    });
  }

  // The whole block shares a single row. Of several, each gets at most a warp.
  void ReduceRows(const Sweep& sweep, const Reducer& reducer, Value totals) override {
    const bool is_one_long_row = sweep.rows == 1 && sweep.columns >= block_.threads;
    const int64_t width = is_one_long_row ? block_.threads : std::min(sweep.columns, block_.warp);
    const auto reduce = [&](Value first_row) {
      const Value row = b_.Add(first_row, block_.ThreadOver(width));
      const Value exists = b_.Less(row, sweep.rows);
      const auto own_terms = [&] {
        return Fold(reducer, block_.ThreadWithin(width), sweep.columns, width,
                    [&](Value column) { return sweep.emit({row, column}); });
      };
      const Value total =
          block_.CombineThreads(reducer, block_.If(exists, own_terms, reducer.Identity(b_)), width);
      block_.If(b_.And(exists, b_.Equal(block_.ThreadWithin(width), 0)),
                [&] { b_.Store(total, b_.Address(totals, total.getType(), row)); });
    };
    const int64_t at_once = block_.threads / width;
    sweep.rows <= at_once ? reduce(b_.Int(0)) : b_.For(0, sweep.rows, at_once, reduce);
  }

  void ReduceColumns(const Sweep& sweep, const Reducer& reducer, Value totals) override {
    block_.ShareOut(sweep.columns, [&](Value column) {
      const Value total =
          Fold(reducer, 0, sweep.rows, 1, [&](Value row) { return sweep.emit({row, column}); });
      b_.Store(total, b_.Address(totals, total.getType(), column));
    });
  }

  bool Multiply(const Product& product) override;

  void Barrier() override { block_.Barrier(); }

  void InOneThread(llvm::function_ref<void()> action) override {
    block_.If(b_.Equal(block_.thread, 0), action);
  }

  Value FromOneThread(ir::DType dtype, llvm::function_ref<Value()> compute) override {
    InOneThread([&] { b_.Store(compute(), message_); });
    return ReadInAll(MemoryType(b_, dtype), message_);
  }

  Value InAllThreads(Value condition) override {
    block_.If(b_.Not(condition), [&] {
      b_.Create<LLVM::AtomicRMWOp>(LLVM::AtomicBinOp::xchg, dissent_,
                                   b_.Constant(1, b_.IntType(32)), LLVM::AtomicOrdering::monotonic);
    });
    return b_.Equal(ReadInAll(b_.IntType(32), dissent_), 0);
  }

 private:
  Value Fold(const Reducer& reducer, Number begin, int64_t end, int64_t step,
             llvm::function_ref<Value(Value)> term) {
    return b_.For(begin, end, step, reducer.Identity(b_), [&](Value i, ValueRange total) -> Values {
      return {reducer.Combine(b_, total[0], term(i))};
    })[0];
  }

  Value ReadInAll(mlir::Type type, Value address) {
    Barrier();
    const Value x = b_.Load(type, address);
    Barrier();
    return x;
  }

  Block& block_;
  Builder& b_;
  const bool has_blocks_in_shared_memory_;
  const Value dissent_, message_;
};

// Each warp takes squares of the result in turn.
bool Threads::Multiply(const Product& product) {
  const Instruction* instruction = FindInstruction(block_.target, product.factor_type);
  if (instruction == nullptr || !has_blocks_in_shared_memory_ ||
      std::min({product.rows, product.depth, product.columns}) < kFragmentLines) {
    return false;
  }
  const int64_t across = product.columns / kFragmentLines;
  const int64_t squares = product.rows / kFragmentLines * across;
  // The line of a square at which this thread points for ldmatrix.
  const auto fragments = [&](Value matrix, int64_t columns, Value row, Value column,
                             bool is_right) {
    row = b_.Add(row, block_.ThreadWithin(kFragmentLines));
    const Value half = b_.Apply(Binary::kDivU, block_.ThreadWithin(block_.warp), kFragmentLines);
    column = b_.Add(column, b_.Mul(half, kFragmentLines / 2));
    const Value line = b_.Address(matrix, b_.IntType(16), b_.Add(b_.Mul(row, columns), column));
    return LoadFragments(b_, *instruction, line, /*transposed=*/is_right);
  };
  b_.For(block_.ThreadOver(block_.warp), squares, block_.threads / block_.warp, [&](Value square) {
    const Value row = b_.Mul(b_.Apply(Binary::kDivU, square, across), kFragmentLines);
    const Value column = b_.Mul(b_.Apply(Binary::kRemU, square, across), kFragmentLines);
    const auto step = [&](Value k, ValueRange before) {
      Values sums = before;
      const Values left = fragments(product.lhs, product.depth, row, k, false);
      MultiplySquare(b_, *instruction, left,
                     fragments(product.rhs, product.columns, k, column, true), sums);
      return sums;
    };
    const Values sums = b_.For(0, product.depth, kFragmentLines,
                               Values(kSumsForThread, b_.Constant(0, b_.F32())), step);
    for (int i = 0; i < kSumsForThread; ++i) {
      const Value start = b_.Mul(b_.Add(row, RowOfSum(block_, i)), product.columns);
      const Value address =
          b_.Address(product.sums, b_.F32(), b_.Add(start, b_.Add(column, ColumnOfSum(block_, i))));
      b_.Store(product.accumulates ? b_.Add(b_.Load(b_.F32(), address), sums[i]) : sums[i],
               address);
    }
  });
  return true;
}

void AddZeros(VersionBuilder& version, const programs::Launched& launched) {
  for (const Value result : launched.fresh()) {
    AddBlocks(version, [&](Block& block) {
      return block.ForEachPosition(ir::TypeOf(result).elementCount(), [&](Expr position) {
        block.emitter.Store(block.ElementAt(result, position),
                            block.b.Constant(0, RegisterType(block.b, ir::DTypeOf(result))));
      });
    });
  }
}

programs::BlockPlan PlanOf(const programs::Launched& launched) {
  return {launched.kernel, [](ir::pk::DotOp dot) { return ir::DTypeOf(dot.getLhs()); }};
}

void AddInSharedMemory(VersionBuilder& version, const programs::Launched& launched) {
  AddZeros(version, launched);
  const programs::BlockPlan plan = PlanOf(launched);
  AddBlocks(version, [&](Block& block) {
    const Value memory = block.ReserveScratch(plan.bytes(), ir::DType::kU8);
    Threads threads(block, /*has_blocks_in_shared_memory=*/true);
    programs::Program(block, threads, launched, plan, memory).Emit(block.begin);
    return launched.programs();
  });
}

// Only as many blocks start as keep the device busy, so the workspace does not grow with the grid.
void AddInWorkspace(VersionBuilder& version, const programs::Launched& launched, Expr units) {
  AddZeros(version, launched);
  const programs::BlockPlan plan = PlanOf(launched);
  const Expr blocks = shape::Min(launched.programs(), kBlocksToFillUnit * units);
  const Expr start = version.workspace().Reserve(blocks * plan.bytes(), ir::DType::kU8);
  AddBlocks(version, [&](Block& block) {
    Builder& b = block.b;
    const Value memory = b.Offset(block.InWorkspace(start), b.Mul(block.begin, plan.bytes()));
    const Value step = block.at.Emit(blocks);
    Threads threads(block, /*has_blocks_in_shared_memory=*/false);
    programs::Program program(block, threads, launched, plan, memory);
    b.While(block.begin, block.at.Emit(launched.programs()), [&](Value number) {
      program.Emit(number);
      return b.Add(number, step);
    });
    return blocks;
  });
}

}  // namespace

Offer Programs(const Kernel& kernel) {
  const std::optional<programs::Launched> found = programs::Launched::From(kernel);
  if (!found) return {};
  const programs::Launched launched = *found;
  return {{"programs", [=](VersionBuilder& v) { AddInSharedMemory(v, launched); }},
          {"programs, blocks in global memory",
           [=, &kernel](VersionBuilder& v) { AddInWorkspace(v, launched, kernel.device.units); }}};
}

}  // namespace pliant::codegen::gpu
