// A matmul with cooperative matrices, or with dot products of bytes.
#include <algorithm>
#include <memory>

#include "compiler/codegen/gpu/device_code/shader_ops.h"
#include "compiler/codegen/gpu/schedules.h"
#include "compiler/codegen/gpu/tensor_cores/schedules.h"
#include "compiler/codegen/gpu/tensor_cores/shared_tiles.h"
#include "ral/vulkan/shader_abi.h"

namespace pliant::codegen::gpu {
namespace {

constexpr int64_t kWordBytes = 4;
constexpr int64_t kWordsInSlice = 16;  // Along K. No cooperative matrix is deeper.
constexpr SumTile kBand = {kBandSide, kBandSide, 1};

struct Slice {
  const OperandTile& tile;
  Value place;
};

// One thread's part of a block's tile. Its sums are listed band by band.
class Share {
 public:
  virtual ~Share() = default;

  virtual Values ZerosOfBand() const = 0;
  virtual Values Add(Values sums, const Slice& left, const Slice& right) const = 0;
  virtual void Put(ValueRange sums_of_band, Value memory) const = 0;
};

// A subgroup has two matrices side by side in each band. Each thread then has 16 sums there.
class MatrixShare final : public Share {
 public:
  explicit MatrixShare(Block& block)
      : b_(block.b),
        width_(Size(shader_op::kMatrixColumns)),
        depth_(Size(shader_op::kMatrixDepth)) {
    const Value height = Size(shader_op::kMatrixRows);
    const auto over = [&](Number x, Number y) { return b_.Apply(Binary::kDivU, x, y); };
    const Value group = over(
        block.thread, over(b_.Mul(height, width_), int64_t{ral::vulkan::kMatrixSumsForThread}));
    const Value across = over(kBandSide / kAcross, width_);
    row_ = b_.Mul(over(group, across), height);
    column_ = b_.Mul(b_.Apply(Binary::kRemU, group, across), b_.Mul(width_, kAcross));
  }

  Values ZerosOfBand() const override {
    return Values(kAcross, EmitShaderOp(b_, shader_op::kSplat, b_.Constant(0, b_.F32()),
                                        MatrixType(b_, MatrixUse::kSums)));
  }

  // A driver can unroll the loop, since it knows the depth.
  Values Add(Values sums, const Slice& left, const Slice& right) const override {
    const Value turns = b_.Apply(Binary::kDivU, 2 * kWordsInSlice, depth_);
    return b_.For(0, turns, 1, sums, [&](Value turn, ValueRange before) {
      const Value step = b_.Mul(turn, depth_);
      Values columns;
      for (int64_t j = 0; j < kAcross; ++j)
        columns.push_back(Load(right, MatrixUse::kRight, Column(j), step));
      Values after;
      for (int64_t band = 0; band < std::ssize(before) / kAcross; ++band) {
        const Value rows = Load(left, MatrixUse::kLeft, b_.Add(row_, band * kBandSide), step);
        for (const Value column : columns) {
          const Value sum = before[after.size()];
          after.push_back(
              EmitShaderOp(b_, shader_op::kMultiplyAdd, {rows, column, sum}, sum.getType()));
        }
      }
      return after;
    });
  }

  void Put(ValueRange sums, Value memory) const override {
    for (int64_t j = 0; j < kAcross; ++j) {
      EmitShaderOp(b_, shader_op::kStore,
                   {kBand.At(b_, memory, 0, row_, Column(j)), sums[j], Word(0),
                    Word(kBand.stride() / kWordBytes)});
    }
  }

 private:
  static constexpr int64_t kAcross = 2;

  Value Word(int64_t number) const { return b_.Constant(number, b_.IntType(32)); }
  Value Size(const char* op) const {
    return b_.Convert(EmitShaderOp(b_, op, {}, b_.IntType(32)), b_.I64(), false);
  }
  Value Column(int64_t j) const { return b_.Add(column_, b_.Mul(width_, j)); }

  Value Load(const Slice& slice, MatrixUse use, Value line, Value step) const {
    const bool is_column_major = slice.tile.is_transposed() == (use == MatrixUse::kLeft);
    return EmitShaderOp(b_, shader_op::kLoad,
                        {slice.tile.At(slice.place, line, step), Word(is_column_major),
                         Word(slice.tile.stride() / kWordBytes)},
                        MatrixType(b_, use));
  }

  Builder& b_;
  Value width_, depth_, row_, column_;
};

// The threads form a square. A thread's rows and columns are a side of that apart, so that
// neighbours read different banks.
class DotShare final : public Share {
 public:
  explicit DotShare(Block& block)
      : b_(block.b), row_(block.ThreadOver(kSide)), column_(block.ThreadWithin(kSide)) {}

  Values ZerosOfBand() const override {
    return Values(kLines * kLines, b_.Constant(0, b_.IntType(32)));
  }

  Values Add(Values sums, const Slice& left, const Slice& right) const override {
    return b_.For(
        0, kWordsInSlice * kWordBytes, kWordBytes, sums, [&](Value step, ValueRange before) {
          const auto word = [&](const Slice& slice, Value first, int64_t i) {
            return b_.Load(b_.IntType(32),
                           slice.tile.At(slice.place, b_.Add(first, i * kSide), step));
          };
          Values columns;
          for (int64_t j = 0; j < kLines; ++j) columns.push_back(word(right, column_, j));
          Values after;
          for (int64_t i = 0; i < std::ssize(before) / kLines; ++i) {
            const Value row = word(left, row_, i);
            for (const Value column : columns) {
              const Value dot = EmitShaderOp(b_, shader_op::kDot, {column, row}, row.getType());
              after.push_back(b_.Add(before[after.size()], dot));
            }
          }
          return after;
        });
  }

  void Put(ValueRange sums, Value memory) const override {
    for (int64_t i = 0; i < kLines * kLines; ++i) {
      const Value row = b_.Add(row_, i / kLines * kSide);
      b_.Store(sums[i], kBand.At(b_, memory, 0, row, b_.Add(column_, i % kLines * kSide)));
    }
  }

 private:
  static constexpr int64_t kSide = 16;
  static constexpr int64_t kLines = kBandSide / kSide;

  Builder& b_;
  Value row_, column_;
};

// The bands pass through shared memory in turn, since a device need not have room for two.
void FinishBands(Block& block, const Share& share, ValueRange sums, int64_t bands, Value memory,
                 const fusion::Section& section, const ir::Index& tile) {
  const int64_t count = std::ssize(sums) / bands;
  const shape::Expr variable = block.indexing.NewVariable(block.indexing.Constant(bands));
  block.at.For(0, bands, 1, [&](Value turn) {
    block.at.Bind(variable, turn);
    for (int64_t band = 0; band < bands; ++band)
      block.If(block.b.Equal(turn, band),
               [&] { share.Put(sums.slice(band * count, count), memory); });
    kBand.Finish(block, memory, section, {tile[0], tile[1] * bands + variable, tile[2]});
    block.Barrier();
  });
}

}  // namespace

std::vector<Instruction> ShaderInstructions() {
  using enum ir::DType;
  return {{"cooperative matrices", 0, ral::vulkan::kMatricesAbility, kF16, kF16, kF32,
           shader_op::kMultiplyAdd, Instruction::Shape::kMatrices},
          {"dot products", 0, ral::vulkan::kDotProductsAbility, kU8, kI8, kI32, shader_op::kDot}};
}

void AddShaderMatmul(VersionBuilder& version, const fusion::Section& section, int64_t bands) {
  AddBlocks(version, [&](Block& block) {
    Builder& b = block.b;
    ir::MatmulOp matmul = section.matmul;
    const Instruction& instruction = *FindFastInstruction(block.target, matmul);
    const shape::Dims tiles = TilesOf(matmul, bands * kBandSide, kBandSide);
    const ir::Index tile = block.ItemIn(tiles);
    const int64_t steps = kWordsInSlice * instruction.word_depth();
    using enum OperandTile::Side;
    OperandTile left(block, instruction, matmul, kLeft, tile[0], bands * kBandSide, steps);
    OperandTile right(block, instruction, matmul, kRight, tile[0], kBandSide, steps);
    const Value memory =
        block.ReserveScratch(std::max(left.bytes() + right.bytes(), kBand.bytes()), ir::DType::kU8);
    const Value right_place = b.Offset(memory, left.bytes());
    std::unique_ptr<Share> share;
    if (instruction.shape == Instruction::Shape::kMatrices) {
      share = std::make_unique<MatrixShare>(block);
    } else {
      share = std::make_unique<DotShare>(block);
    }

    Values sums;
    for (int64_t band = 0; band < bands; ++band) sums.append(share->ZerosOfBand());
    const Value depth = block.at.Emit(ir::DimsOf(matmul.getLhs()).back());
    sums = b.For(0, depth, steps, sums, [&](Value first_step, ValueRange before) {
      const Coordinates::Scope scope(block.at);
      left.Fetch(memory, block.at.Emit(tile[1] * (bands * kBandSide)), first_step);
      right.Fetch(right_place, block.at.Emit(tile[2] * kBandSide), first_step);
      block.Barrier();
      Values after = share->Add(before, {left, memory}, {right, right_place});
      block.Barrier();
      return after;
    });
    FinishBands(block, *share, sums, bands, memory, section, tile);
    return block.indexing.Product(tiles);
  });
}

}  // namespace pliant::codegen::gpu
