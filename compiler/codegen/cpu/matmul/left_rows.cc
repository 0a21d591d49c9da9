#include "compiler/codegen/cpu/matmul/left_rows.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "compiler/codegen/cpu/loops/sweep.h"
#include "compiler/codegen/cpu/loops/transpose.h"
#include "compiler/codegen/elements/element_types.h"
#include "shape_analysis/substitute.h"

namespace pliant::codegen::cpu {
namespace {

using ir::DType;
using shape::Expr;

constexpr int64_t kLongestUnrolledRun = 64;
constexpr int64_t kLongestCopiedRun = 24;

Expr RoundUp(Expr count, int64_t multiple) { return shape::CeilDiv(count, multiple) * multiple; }

// Rounds blocks of floats to integers, as many blocks at a time as there are lanes. An i16 uses 15
// bits, so that a block's products with bytes add up within an i32.
class BlockRounder {
 public:
  BlockRounder(Builder& b, const ProductForm& form)
      : b_(b), block_(form.lhs_block), dtype_(form.instruction->lhs) {}

  void Call(Value floats, Value elements, Value scales, Value offsets, Value blocks) {
    const std::string name =
        absl::StrCat("round_blocks_", block_, "_", ir::stringifyDType(dtype_).str());
    b_.CallPrivate(name, {floats, elements, scales, offsets, blocks},
                   [&](ValueRange p) { EmitBody(p[0], p[1], p[2], p[3], p[4]); });
  }

 private:
  // Combines the terms of each of `count` blocks. A term is a vector of i32 for some elements.
  Value OverBlocks(Value first, Value count, Binary op,
                   llvm::function_ref<Value(Value block, Value position)> term) {
    const mlir::Type type = b_.VectorOf(b_.IntType(32));
    b_.For(0, count, 1, [&](Value i) {
      Value total;
      for (int64_t within = 0; within < block_; within += b_.lanes()) {
        const Value next = term(i, b_.Add(b_.Mul(b_.Add(first, i), block_), within));
        total = total ? b_.Apply(op, total, next) : next;
      }
      b_.Store(total, b_.Address(partial_, type, i));
    });
    return CombineEachVector(b_, partial_, b_.IntType(32), op);
  }

  void EmitBody(Value floats, Value elements, Value scales, Value offsets, Value blocks) {
    const double greatest = dtype_ == DType::kI8 ? 127 : 127 * 128;
    // Adding this rounds to an integer, and leaves it in the low bits.
    constexpr double kRounder = 0x1.8p23;
    constexpr int64_t kRounderBits = 0x4B400000;
    constexpr int64_t kBitsOfTiny = 0x07000000;  // 2^-113, so that `greatest` over it is finite
    const mlir::Type word = b_.IntType(32);
    const mlir::Type type = MemoryType(b_, dtype_);
    partial_ = b_.StackArray(word, b_.lanes() * b_.lanes());
    b_.For(0, b_.lanes(), 1, [&](Value i) {
      b_.Store(b_.Splat(b_.Constant(0, word)), b_.Address(partial_, b_.VectorOf(word), i));
    });
    const Value inverses = b_.StackArray(b_.F32(), b_.lanes());
    const auto load = [&](Value position) {
      return b_.Load(b_.VectorOf(b_.F32()), b_.Address(floats, b_.F32(), position));
    };
    b_.For(0, blocks, b_.lanes(), [&](Value first) {
      const Value count = b_.Min(b_.Sub(blocks, first), b_.lanes());
      // As integers, magnitudes keep their order, and NaN is the greatest.
      const Value bits = OverBlocks(first, count, Binary::kMax, [&](Value, Value position) {
        return b_.And(b_.Bitcast(load(position), word), INT32_MAX);
      });
      const Value size = b_.Bitcast(bits, b_.F32());
      b_.Store(b_.Apply(Binary::kDiv, greatest, b_.Bitcast(b_.Max(bits, kBitsOfTiny), b_.F32())),
               inverses);
      const Value sum = OverBlocks(first, count, Binary::kAdd, [&](Value i, Value position) {
        const Value inverse = b_.Load(b_.F32(), b_.Address(inverses, b_.F32(), i));
        const Value rounded = b_.Bitcast(b_.Fma(load(position), inverse, kRounder), word);
        b_.Store(b_.Convert(rounded, type), b_.Address(elements, type, position));
        return rounded;
      });
      // An infinity leaves its block no meaning, so it makes the scale NaN.
      const Value scale = b_.Add(b_.Apply(Binary::kDiv, size, greatest), b_.Sub(size, size));
      b_.Store(scale, b_.Address(scales, b_.F32(), first));
      b_.Store(b_.Convert(b_.Sub(kRounderBits * block_, sum), b_.F32()),
               b_.Address(offsets, b_.F32(), first));
    });
  }

  Builder& b_;
  const int64_t block_;
  const DType dtype_;
  Value partial_;
};

}  // namespace

Expr RunLength(ir::MatmulOp matmul, ir::Indexing& indexing) {
  const std::optional<fusion::LhsAccess> access = fusion::FindLhsAccess(matmul.getLhs(), indexing);
  // Fusion proved that the offset separates. A version's further facts may give it a form in which
  // that does not show, and runs of one column are right in any case.
  return access ? access->run_length : indexing.Constant(1);
}

bool IsReadInPlace(ir::MatmulOp matmul, const ProductForm& form, ir::Indexing& indexing) {
  const Value lhs = matmul.getLhs();
  if (ir::DTypeOf(lhs) != form.instruction->lhs || form.lhs_block != 0) return false;
  const std::optional<fusion::LhsAccess> access = fusion::FindLhsAccess(lhs, indexing);
  // Each run takes the sums out of their registers, which costs more than copying a short one.
  if (access && access->run_length != ir::DimsOf(lhs).back() &&
      indexing.facts().RangeOf(access->run_length).max <= kLongestCopiedRun && matmul.getPacked())
    return false;
  if (form.Granule() == 1) return true;
  if (!access || indexing.facts().DivisorOf(access->run_length) % form.Granule() != 0) return false;
  // Weights are scaled so many steps at a time, so no run may start among them.
  if (form.Dequantizes() && access->run_length != ir::DimsOf(lhs).back() &&
      indexing.facts().DivisorOf(access->run_length) % kStepsWithOneScale != 0) {
    return false;
  }
  if (form.UsesMatrices() && !access->is_strided) return false;
  ir::Index index = indexing.NewIndex(ir::DimsOf(lhs));
  const Expr step = indexing.NewVariable(access->run_length);
  const Expr runs = shape::FloorDiv(ir::DimsOf(lhs).back(), access->run_length);
  index.back() = indexing.NewVariable(runs) * access->run_length + step;
  const std::optional<Expr> stride =
      shape::StrideAlong(indexing.Flatten(indexing.ThroughViews({lhs, index})), step);
  return stride && stride->Is(1);
}

LeftRow::LeftRow(ir::MatmulOp matmul, const ProductForm& form)
    : depth(RoundUp(ir::DimsOf(matmul.getLhs()).back(), std::max(form.Granule(), form.lhs_block))),
      scales(RoundUp(depth * ir::ByteSize(form.instruction->lhs), kCacheLine)) {
  const Expr notes = form.lhs_block == 0
                         ? depth.context().Constant(0)
                         : RoundUp(shape::FloorDiv(depth, form.lhs_block) * 4, kCacheLine);
  offsets = scales + notes;
  end = offsets + notes;
}

LeftRowWriter::LeftRowWriter(Body& body, ir::MatmulOp matmul, const ProductForm& form)
    : body_(body), matmul_(matmul), form_(form), layout_(matmul, form) {
  if (form.lhs_block != 0) floats_ = body.ReserveScratch(layout_.depth, DType::kF32);
}

void LeftRowWriter::Write(ir::Index row, Value destination) {
  if (form_.lhs_block == 0) return Copy(std::move(row), form_.instruction->lhs, destination);
  Builder& b = body_.b;
  Copy(std::move(row), DType::kF32, floats_);
  BlockRounder(b, form_).Call(floats_, destination,
                              b.Offset(destination, body_.at.Emit(layout_.scales)),
                              b.Offset(destination, body_.at.Emit(layout_.offsets)),
                              body_.at.Emit(shape::FloorDiv(layout_.depth, form_.lhs_block)));
}

// The zeros at the end go first, as whole vectors, and the elements then overwrite some of them.
void LeftRowWriter::Copy(ir::Index row, DType dtype, Value destination) {
  Builder& b = body_.b;
  Coordinates& at = body_.at;
  const Value lhs = matmul_.getLhs();
  const Expr depth = ir::DimsOf(lhs).back();
  const mlir::Type type = MemoryType(b, dtype);
  if (!at.facts().ProvesEqual(depth, layout_.depth)) {
    b.For(b.And(at.Emit(depth), -b.lanes()), at.Emit(layout_.depth), b.lanes(),
          [&](Value k) { b.Store(b.Splat(b.Constant(0, type)), b.Address(destination, type, k)); });
  }
  const Expr length = RunLength(matmul_, body_.indexing);
  const Expr runs = length == depth ? body_.indexing.Constant(1) : shape::FloorDiv(depth, length);
  const Expr run = body_.indexing.NewVariable(runs);
  const auto copy = [&](Expr step) {
    ir::Index index = row;
    index.push_back(run * length + step);
    const Value x = ToOperand(b, body_.emitter.Use({lhs, index}), ir::DTypeOf(lhs), dtype);
    b.Store(b.Splat(x), b.Address(destination, type, at.EmitFirst(index.back())), at.mask());
    return Values();
  };
  at.ForEach(run, 0, at.Emit(runs), [&] {
    const int64_t fixed = length.constant().value_or(0);
    // AVX2 and NEON cannot mask narrow elements, so a short run's last vector overlaps instead.
    if (fixed > b.lanes() && fixed < kLongestUnrolledRun) {
      const Expr lane = body_.indexing.NewVariable(body_.indexing.Constant(b.lanes()));
      for (int64_t first = 0; first < fixed; first += b.lanes()) {
        const Coordinates::Scope scope(at);
        at.BindLanes(lane, b.Int(0), {});
        copy(lane + std::min(first, fixed - b.lanes()));
      }
      return;
    }
    const Expr step = body_.indexing.NewVariable(length);
    ForLanes(at, {step, length, {}, CopiesFor({}, Traffic::kInCache)}, b.Int(0), at.Emit(length),
             [&] { return copy(step); });
  });
}

Value ToOperand(Builder& b, Value x, DType from, DType to) {
  if (to == DType::kBF16) return from == to ? HighHalf(b, x) : NarrowOperand(b, x);
  return b.Convert(x, MemoryType(b, to), ir::IsSignedInteger(from));
}

}  // namespace pliant::codegen::cpu
