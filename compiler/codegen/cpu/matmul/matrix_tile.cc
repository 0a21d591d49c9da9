#include "compiler/codegen/cpu/matmul/matrix_tile.h"

#include "compiler/codegen/cpu/matmul/bands.h"

namespace pliant::codegen::cpu {
namespace {

constexpr int64_t kRowBytes = 64;
// Registers 0 to 3 hold two by two tiles of sums.
constexpr int kFirstLhs = 4;
constexpr int kFirstRhs = 6;
constexpr int kRegisters = 8;

// One or two tiles of rows by one or two of columns. The second tile of rows ends with the last
// row, so it may overlap the first. Both then compute the same for the rows that they share.
class MatrixPass {
 public:
  MatrixPass(Builder& b, const TileForm& form, const TileArguments& x, int height, int width)
      : b_(b),
        form_(form),
        x_(x),
        height_(height),
        width_(width),
        reader_(b, form.product, form.panel_width, x.panels) {}

  void Emit() {
    const auto offset = [&](Value row) {
      return b_.Load(b_.I64(), b_.Address(x_.row_offsets, b_.I64(), row));
    };
    lhs_stride_ = b_.Sub(offset(b_.Min(b_.Sub(x_.rows, 1), 1)), offset(b_.Int(0)));
    for (int r = 0; r < height_; ++r) lhs_.push_back(b_.Offset(x_.lhs, offset(FirstRow(r))));
    for (int c = 0; c < width_; ++c) {
      rhs_.push_back(reader_.FromColumn(b_.Int(c * b_.lanes())).values);
    }
    b_.If(x_.accumulate, [&] { MoveSums("llvm.x86.tileloadd64"); });
    b_.If(b_.Not(x_.accumulate), [&] {
      for (int i = 0; i < height_ * width_; ++i) b_.CallIntrinsic("llvm.x86.tilezero", Register(i));
    });
    b_.For(0, x_.depth, form_.product.Granule(), x_.prefetch, [&](Value k, ValueRange ahead) {
      Step(k);
      return Values{Prefetch(ahead[0])};
    });
    MoveSums("llvm.x86.tilestored64");
  }

 private:
  Value Register(int number) { return b_.Constant(number, b_.IntType(8)); }
  Value FirstRow(int r) { return r == 0 ? b_.Int(0) : b_.Sub(x_.rows, kMatrixRows); }

  void MoveSums(const char* intrinsic) {
    for (int i = 0; i < height_ * width_; ++i) {
      const Value first = b_.Add(b_.Mul(FirstRow(i / width_), kBandWidth), i % width_ * b_.lanes());
      b_.CallIntrinsic(intrinsic,
                       {Register(i), b_.Address(x_.sums, b_.F32(), first), b_.Int(4 * kBandWidth)});
    }
  }

  void Step(Value k) {
    const Instruction& instruction = *form_.product.instruction;
    const Value within_row = b_.Mul(k, ir::ByteSize(instruction.lhs));
    for (int r = 0; r < height_; ++r) {
      b_.CallIntrinsic("llvm.x86.tileloadd64",
                       {Register(kFirstLhs + r), b_.Offset(lhs_[r], within_row), lhs_stride_});
      for (int c = 0; c < width_; ++c) {
        if (r == 0) {
          b_.CallIntrinsic("llvm.x86.tileloadd64",
                           {Register(kFirstRhs + c), b_.Offset(rhs_[c], reader_.BytesFor(k)),
                            b_.Int(4 * form_.panel_width)});
        }
        b_.CallIntrinsic(instruction.intrinsic, {Register(r * width_ + c), Register(kFirstLhs + r),
                                                 Register(kFirstRhs + c)});
      }
    }
  }

  // Returns where the next step goes on.
  Value Prefetch(Value ahead) {
    if (form_.prefetches == 0) return ahead;
    b_.For(0, x_.prefetch_pace, kRowBytes, [&](Value line) {
      for (int c = 0; c < width_; ++c) {
        b_.PrefetchToL2(b_.Offset(ahead, b_.Add(b_.Mul(x_.prefetch_stride, c), line)));
      }
    });
    return b_.Offset(ahead, x_.prefetch_pace);
  }

  Builder& b_;
  const TileForm& form_;
  const TileArguments& x_;
  const int height_;
  const int width_;
  const PanelReader reader_;
  Values lhs_, rhs_;
  Value lhs_stride_;
};

}  // namespace

// The layout of the 64 bytes is the one that Intel's manual gives for LDTILECFG.
void WithMatrixRegisters(Builder& b, bool needed, Value rows, llvm::function_ref<void()> body) {
  if (!needed) return body();
  constexpr int64_t kWidths = 16;
  constexpr int64_t kHeights = 48;
  b.Need("amx-tile");
  const Value settings = b.StackArray(b.IntType(8), 64);
  b.Store(b.Splat(b.Constant(0, b.IntType(32))), settings);
  b.Store(b.Constant(/*palette*/ 1, b.IntType(8)), settings);
  for (int i = 0; i < kRegisters; ++i) {
    b.Store(b.Constant(kRowBytes, b.IntType(16)), b.Offset(settings, kWidths + 2 * i));
    const Value height = i < kFirstRhs ? b.Min(rows, kMatrixRows) : b.Int(kMatrixRows);
    b.Store(b.Convert(height, b.IntType(8)), b.Offset(settings, kHeights + i));
  }
  b.CallIntrinsic("llvm.x86.ldtilecfg", settings);
  body();
  b.CallIntrinsic("llvm.x86.tilerelease", {});
}

void EmitMatrixTile(Builder& b, const TileForm& form, const TileArguments& arguments) {
  b.Need(form.product.instruction->feature);
  const std::string stem = form.prefetches == 0 ? "matrix_tile" : "matrix_tile_prefetch";
  CallTileFunction(b, stem, form, arguments, [&](const TileArguments& given) {
    b.For(0, given.vectors, 2, [&](Value first) {
      TileArguments part = given;
      const Value column = b.Mul(first, b.lanes());
      part.panels = PanelReader(b, form.product, form.panel_width, part.panels).FromColumn(column);
      part.sums = b.Address(part.sums, b.F32(), column);
      part.prefetch = b.Offset(part.prefetch, b.Mul(first, part.prefetch_stride));
      const Value is_tall = b.Less(kMatrixRows, given.rows);
      const Value is_wide = b.Less(b.Add(first, 1), given.vectors);
      for (int height : {1, 2}) {
        for (int width : {1, 2}) {
          b.If(b.And(height == 2 ? is_tall : b.Not(is_tall), width == 2 ? is_wide : b.Not(is_wide)),
               [&] { MatrixPass(b, form, part, height, width).Emit(); });
        }
      }
    });
  });
}

}  // namespace pliant::codegen::cpu
