#include "compiler/codegen/cpu/programs.h"

#include "compiler/codegen/cpu/matmul/bands.h"
#include "compiler/codegen/cpu/matmul/register_tile.h"
#include "compiler/codegen/elements/element_types.h"
#include "compiler/codegen/programs/program.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace pliant::codegen::cpu {
namespace {

using programs::Point;
using programs::Sweep;
using programs::Zone;
using shape::Expr;

// Interleaved copies of a loop's body hide its latency, unless it is longer than this.
constexpr int kCopies = 4;
constexpr int64_t kMostInstructionsToCopy = 100;

// Its lanes run along the rows of a block, if those fill a vector.
class Core : public programs::Team {
 public:
  explicit Core(Body& body) : b_(body.b), target_(body.target) {}

  void ForEach(const Sweep& sweep) override {
    ForEachRow(sweep, [&](Value row, bool is_inside) { Along(sweep, row, is_inside, nullptr); });
  }

  void ReduceRows(const Sweep& sweep, const Reducer& reducer, Value totals) override {
    ForEachRow(sweep, [&](Value row, bool is_inside) {
      const Values parts = Along(sweep, row, is_inside, &reducer);
      Value total = parts[0];
      for (const Value part : llvm::drop_begin(parts)) total = reducer.Combine(b_, total, part);
      if (IsVector(total)) total = reducer.CombineLanes(b_, total);
      b_.Store(total, b_.Address(totals, total.getType(), row));
    });
  }

  void ReduceColumns(const Sweep& sweep, const Reducer& reducer, Value totals) override {
    const mlir::Type type = MemoryType(b_, reducer.dtype);
    const auto start = [&](const Point& point) {
      b_.Store(InLanes(sweep, reducer.Identity(b_)), b_.Address(totals, type, point.column));
      return Value();
    };
    ForEach({.columns = sweep.columns, .emit = start});
    Sweep adding = sweep;
    adding.emit = [&](const Point& point) {
      const Value term = InLanes(sweep, sweep.emit(point));
      const Value address = b_.Address(totals, type, point.column);
      b_.Store(reducer.Combine(b_, b_.Load(term.getType(), address), term), address);
      return Value();
    };
    ForEach(adding);
  }

  bool Multiply(const programs::Product& product) override;

 private:
  bool HasLanes(const Sweep& sweep) const {
    return sweep.takes_lanes && sweep.columns >= target_.lanes;
  }
  Value InLanes(const Sweep& sweep, Value x) { return HasLanes(sweep) ? b_.Splat(x) : x; }

  // The rows of a tile are short, so one test for them all saves much.
  void ForEachRow(const Sweep& sweep, llvm::function_ref<void(Value row, bool is_inside)> action) {
    const auto rows = [&](bool is_inside) {
      return [&, is_inside] {
        if (sweep.rows == 1) {
          action(b_.Int(0), is_inside);
        } else {
          b_.For(0, sweep.rows, 1, [&](Value row) { action(row, is_inside); });
        }
        return Values();
      };
    };
    if (sweep.zones && sweep.rows > 1 && HasLanes(sweep)) {
      b_.Branch(sweep.is_all_inside(), rows(true), rows(false));
    } else {
      rows(!sweep.zones)();
    }
  }

  // Emits one row. With a reducer, returns a partial total for each copy of the body.
  Values Along(const Sweep& sweep, Value row, bool is_inside, const Reducer* reducer) {
    const bool has_lanes = HasLanes(sweep);
    const int64_t lanes = has_lanes ? target_.lanes : 1;
    const int most_copies = has_lanes && sweep.instructions <= kMostInstructionsToCopy
                                ? std::min<int>(kCopies, sweep.columns / lanes)
                                : 1;
    Values totals;
    if (reducer != nullptr) totals.assign(most_copies, InLanes(sweep, reducer->Identity(b_)));
    const auto run = [&](Zone zone, Number begin, Number end) {
      const int copies = zone == Zone::kMixed ? 1 : most_copies;
      const auto step = [&](Value first, ValueRange before) {
        Values after = before;
        b_.Interleave(copies, [&](int i) {
          const Value term = sweep.emit({row, b_.Add(first, i * lanes), has_lanes, zone});
          if (reducer != nullptr) after[i] = reducer->Combine(b_, before[i], InLanes(sweep, term));
        });
        return after;
      };
      const bool is_one_step = !end.value && end.integer == copies * lanes && !begin.value;
      totals =
          is_one_step ? step(b_.Int(0), totals) : b_.For(begin, end, copies * lanes, totals, step);
    };
    if (is_inside || !has_lanes) {
      run(is_inside ? Zone::kInside : Zone::kMixed, 0, sweep.columns);
      return totals;
    }
    const int64_t stride = most_copies * lanes;
    const Sweep::Zones zones = sweep.zones(row);
    const Value inside_end = b_.And(zones.inside_end, -stride);
    const Value outside_begin = zones.outside_begin
                                    ? b_.And(b_.Add(zones.outside_begin, stride - 1), -stride)
                                    : b_.Int(sweep.columns);
    run(Zone::kInside, 0, inside_end);
    run(Zone::kMixed, inside_end, outside_begin);
    if (zones.outside_begin && sweep.has_work_outside)
      run(Zone::kOutside, outside_begin, sweep.columns);
    return totals;
  }

  Builder& b_;
  const Target& target_;
};

// The right factor is one panel, as wide as it is, for the register tiles of Pliant's own matmul.
bool Core::Multiply(const programs::Product& product) {
  const auto instruction = llvm::find_if(target_.instructions, [&](const Instruction& row) {
    return row.lhs == product.factor_type && row.sums == product.sum_type;
  });
  if (instruction == target_.instructions.end() || product.columns < target_.lanes) return false;
  const int64_t tile_rows = std::min<int64_t>(target_.tile_rows, product.rows);
  const int64_t band = std::min(product.columns, kBandWidth);
  const int64_t bytes = ir::ByteSize(product.sum_type);
  const TileForm form = {.product = {&*instruction, product.factor_type},
                         .rows = {tile_rows, (product.rows - 1) % tile_rows + 1},
                         .vectors = {band / target_.lanes},
                         .panel_width = product.columns,
                         .unit_lhs_step = true,
                         .sums_stride = product.columns};
  const Value row_offsets = b_.StackArray(b_.I64(), tile_rows);
  for (int64_t row = 0; row < tile_rows; ++row)
    b_.Store(b_.Int(row * product.depth * bytes), b_.Address(row_offsets, b_.I64(), row));
  b_.For(0, product.columns, band, [&](Value column) {
    b_.For(0, product.rows, tile_rows, [&](Value row) {
      const Value first_sum = b_.Add(b_.Mul(row, product.columns), column);
      const Value zero = b_.Int(0);
      EmitRegisterTile(b_, target_, form,
                       {.rows = b_.Min(b_.Sub(product.rows, row), tile_rows),
                        .vectors = b_.Int(band / target_.lanes),
                        .depth = b_.Int(product.depth),
                        .lhs = b_.Offset(product.lhs, b_.Mul(row, product.depth * bytes)),
                        .row_offsets = row_offsets,
                        .panels = {b_.Offset(product.rhs, b_.Mul(column, bytes)), zero},
                        .sums = b_.Offset(product.sums, b_.Mul(first_sum, bytes)),
                        .accumulate = b_.Constant(product.accumulates ? 1 : 0, b_.IntType(1)),
                        .prefetch = product.rhs,
                        .prefetch_stride = zero,
                        .prefetch_pace = zero});
    });
  });
  return true;
}

void AddZeros(VersionBuilder& version, Value result) {
  constexpr int64_t kBytesInItem = 4096;
  constexpr int64_t kCyclesPerItem = 128;
  version.AddLaunch([&](Body& body) -> Work {
    Builder& b = body.b;
    const Expr bytes = ir::TypeOf(result).elementCount() * ir::ByteSize(ir::DTypeOf(result));
    const Value first = b.Mul(body.begin, kBytesInItem);
    const Value end = b.Min(b.Mul(body.end, kBytesInItem), body.at.Emit(bytes));
    b.Create<mlir::LLVM::MemsetOp>(b.Offset(body.emitter.DestinationOf(result).base, first),
                                   b.Constant(0, b.IntType(8)), b.Sub(end, first),
                                   /*isVolatile=*/false);
    return {shape::CeilDiv(bytes, kBytesInItem), body.indexing.Constant(kCyclesPerItem)};
  });
}

void AddPrograms(VersionBuilder& version, const programs::Launched& launched) {
  constexpr int64_t kInstructionsPerCycle = 2;
  constexpr int64_t kCyclesToStart = 32;
  for (const Value result : launched.fresh()) AddZeros(version, result);
  const programs::BlockPlan plan(launched.kernel,
                                 [](ir::pk::DotOp dot) { return ir::DTypeOf(dot); });
  version.AddLaunch([&](Body& body) -> Work {
    Builder& b = body.b;
    Core core(body);
    const Value memory = body.ReserveScratch(body.indexing.Constant(plan.bytes()), ir::DType::kU8);
    programs::Program program(body, core, launched, plan, memory);
    b.While(body.begin, body.end, [&](Value number) {
      program.Emit(number);
      return b.Select(program.IsSound(), b.Add(number, 1), body.end);
    });
    const int64_t cycles = launched.Instructions(body.target) / kInstructionsPerCycle;
    return {launched.programs(), body.indexing.Constant(cycles + kCyclesToStart)};
  });
}

}  // namespace

Offer Programs(const Kernel& kernel) {
  const std::optional<programs::Launched> launched = programs::Launched::From(kernel);
  if (!launched) return {};
  return {{"programs", [launched = *launched](VersionBuilder& v) { AddPrograms(v, launched); }}};
}

}  // namespace pliant::codegen::cpu
