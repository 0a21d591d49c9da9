#include "compiler/codegen/cpu/matmul/instructions.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "ir/panels.h"

namespace pliant::codegen::cpu {
namespace {

using enum ir::DType;
using enum Instruction::Shape;

constexpr const char* kDot512 = "llvm.x86.avx512.vpdpbusd.512";
constexpr const char* kDot256 = "llvm.x86.avx512.vpdpbusd.256";
constexpr const char* kBytePairs512 = "llvm.x86.avx512.pmaddubs.w.512";
constexpr const char* kBytePairs256 = "llvm.x86.avx2.pmadd.ub.sw";
constexpr const char* kPairs512 = "llvm.x86.avx512.pmaddw.d.512";
constexpr const char* kPairs256 = "llvm.x86.avx2.pmadd.wd";

// The fastest first. A row whose sums are i16 keeps them so for a block of the left operand, or
// for a run of the weights.
constexpr Instruction kInstructions[] = {
    {"tdpbusd", 16, "amx-int8", kU8, kI8, kI32, "llvm.x86.tdpbusd", kTiles},
    {"tdpbf16ps", 16, "amx-bf16", kBF16, kBF16, kF32, "llvm.x86.tdpbf16ps", kTiles},

    {"vpdpbusd", 16, "avx512vnni", kU8, kI8, kI32, kDot512},
    {"vpdpbusd", 16, "avx512vnni", kI8, kU8, kI32, kDot512, kLanes, true, true},
    {"vpdpbusd", 8, "avxvnni", kU8, kI8, kI32, kDot256},
    {"vpdpbusd", 8, "avxvnni", kI8, kU8, kI32, kDot256, kLanes, true, true},
    {"vpmaddubsw", 16, "", kU8, kI8, kI16, kBytePairs512, kLanes, false, false, kPairs512},
    {"vpmaddubsw", 16, "", kI8, kU4, kI16, kBytePairs512, kLanes, false, true, kPairs512},
    {"vpmaddubsw", 8, "", kU8, kI8, kI16, kBytePairs256, kLanes, false, false, kPairs256},
    {"vpmaddubsw", 8, "", kI8, kU4, kI16, kBytePairs256, kLanes, false, true, kPairs256},
    {"vpmaddwd", 16, "", kI16, kI16, kI32, kPairs512, kLanes, false},
    {"vpmaddwd", 8, "", kI16, kI16, kI32, kPairs256, kLanes, false},
    {"vdpbf16ps", 16, "avx512bf16", kBF16, kBF16, kF32, "llvm.x86.avx512bf16.dpbf16ps.512"},

    {"usmmla", 4, "i8mm", kU8, kI8, kI32, "llvm.aarch64.neon.usmmla", kPairs},
    {"smmla", 4, "i8mm", kI8, kI8, kI32, "llvm.aarch64.neon.smmla", kPairs},
    {"udot", 4, "dotprod", kU8, kU8, kI32, "llvm.aarch64.neon.udot"},
    {"sdot", 4, "dotprod", kI8, kI8, kI32, "llvm.aarch64.neon.sdot"},
    {"bfmmla", 4, "bf16", kBF16, kBF16, kF32, "llvm.aarch64.neon.bfmmla", kPairs},

    {"mla", 0, "", kI32, kI32, kI32},
    {"fma", 0, "", kF32, kF32, kF32},
};

// AMX cannot scale the sums of a block, so it takes weights that have scales only as bf16.
bool Serves(const Instruction& instruction, ir::MatmulOp matmul) {
  const ir::DType rhs = ir::DTypeOf(matmul.getRhs());
  if (ir::DTypeOf(matmul) == kI32) {
    return ir::IsInteger(instruction.sums) && instruction.lhs != kI8 &&
           (instruction.sums == kI32 || matmul.runs());
  }
  if (instruction.lhs == kF32) return true;
  if (matmul.getPrecision() == ir::Precision::kFull) return false;
  if (instruction.lhs == kBF16) return !matmul.getPacked() || rhs == kBF16 || matmul.scales();
  return matmul.scales() && matmul.getPrecision() == ir::Precision::kInt8 &&
         (instruction.lhs == kI8 || instruction.lhs == kI16) &&
         (instruction.rhs != kU4 || rhs == kU4);
}

// A block of the left operand lies within one of the right's. Longer ones cost less and round more.
int64_t LhsBlock(ir::MatmulOp matmul, const ProductForm& form) {
  // 16 products of at most 127 * 15 fit 16 bits, and each half of a word gets half of a block's.
  constexpr int64_t kShort = 32;
  // So many products of an i16 and a u8 fit 32 bits, and make one block of K.
  constexpr int64_t kLong = 512;
  const int64_t depth = *ir::DimsOf(matmul.getRhs())[0].constant();
  const int64_t padded = ir::GroupCount(form.stored, depth) * ir::RowsInGroup(form.stored);
  const bool has_blocks = !ir::DimsOf(matmul.scales())[1].Is(1);
  // Beside 4-bit weights, the left operand's rounding hardly shows.
  const bool is_short = form.instruction->sums == kI16 ||
                        (form.instruction->lhs == kI8 && (form.stored == kU8 || !has_blocks));
  const int64_t longest = is_short ? kShort : padded <= kLong ? padded : std::gcd(padded, kLong);
  return has_blocks ? std::gcd(form.block, longest) : longest;
}

mlir::Type OperandType(Builder& b, ir::DType dtype) {
  return dtype == kBF16 ? b.BF16() : b.IntType(static_cast<int>(8 * ir::ByteSize(dtype)));
}

// LLVM would otherwise regroup a chain of integer additions, for which it has no registers.
Value Settled(Builder& b, Value sums) {
  const Value bits = b.Bitcast(sums, b.F32());
  return b.Bitcast(b.CallIntrinsic("llvm.arithmetic.fence", bits, bits.getType()), b.IntType(32));
}

}  // namespace

std::vector<Instruction> InstructionsOf(const Target& target) {
  std::vector<Instruction> instructions;
  llvm::copy_if(kInstructions, std::back_inserter(instructions), [&](const Instruction& row) {
    return (row.lanes == 0 || row.lanes == target.lanes) &&
           (*row.feature == '\0' || target.Has(row.feature));
  });
  return instructions;
}

int64_t ProductForm::Granule() const {
  return std::max(ir::RowsInGroup(stored), instruction->word_depth() * instruction->words());
}

int64_t ProductForm::TileRows(const Target& target) const {
  constexpr int64_t kTwoTiles = 32;
  if (UsesMatrices()) return kTwoTiles;
  return instruction->shape == kPairs ? target.tile_rows / 2 * 2 : target.tile_rows;
}

bool ProductForm::Flips() const {
  return (stored == kI8 && instruction->rhs == kU8) || (stored == kU8 && instruction->rhs == kI8);
}

ProductForm ProductForm::Decoded() const {
  ProductForm form = Dequantizes() ? ProductForm{instruction} : *this;
  form.stored = instruction->rhs == kU4 ? kU8 : instruction->rhs;
  return form;
}

std::string ProductForm::Name() const {
  std::string name = absl::StrCat(instruction->name, "_", ir::stringifyDType(stored).str());
  if (run != 0) return absl::StrCat(name, "_run", run, has_lhs_runs ? "_of_either" : "");
  if (block == 0) return name;
  return absl::StrCat(name, "_block", block, "_", lhs_block, "_",
                      ir::stringifyDType(scale_dtype).str(), "_zero",
                      has_zero_points ? "s" : absl::StrCat(zero_point));
}

ProductForm ChooseForm(ir::MatmulOp matmul, const Target& target) {
  // Every CPU has the last two rows, and one of those serves any matmul.
  ProductForm form = {&*llvm::find_if(target.instructions, [&](const Instruction& instruction) {
    return Serves(instruction, matmul);
  })};
  const bool is_given = matmul.getPacked() || ir::DTypeOf(matmul) == kI32;
  form.stored = is_given ? ir::DTypeOf(matmul.getRhs()) : form.instruction->rhs;
  if (matmul.runs() && form.instruction->sums == kI16) {
    form.run = matmul.getBlock();
    form.has_lhs_runs = matmul.getSmallLhs();
  }
  if (!matmul.scales()) return form;
  form.block = static_cast<int64_t>(matmul.getBlock());
  form.scale_dtype = ir::DTypeOf(matmul.scales());
  form.zero_point = static_cast<int64_t>(matmul.getZeroPoint());
  form.has_zero_points = matmul.zeroPoints() != nullptr;
  if (ir::IsInteger(form.instruction->lhs)) form.lhs_block = LhsBlock(matmul, form);
  return form;
}

Value EmitInstruction(Builder& b, const Instruction& instruction, Value sums, Value lhs,
                      Value rhs) {
  if (instruction.intrinsic == nullptr) {
    return instruction.sums == kF32 ? b.Fma(lhs, rhs, sums)
                                    : Settled(b, b.Add(b.Mul(lhs, rhs), sums));
  }
  b.Need(instruction.feature);
  Values operands = {b.Regroup(b.Splat(lhs), OperandType(b, instruction.lhs)),
                     b.Regroup(rhs, OperandType(b, instruction.rhs))};
  if (instruction.swaps) std::swap(operands[0], operands[1]);
  if (instruction.accumulates) {
    operands.insert(operands.begin(), sums);
    return b.CallIntrinsic(instruction.intrinsic, operands, sums.getType());
  }
  const Value held = instruction.sums == kI16 ? b.Regroup(sums, b.IntType(16)) : sums;
  const Value products = b.CallIntrinsic(instruction.intrinsic, operands, held.getType());
  return Settled(b, b.Regroup(b.Add(held, products), b.IntType(32)));
}

SumWidener::SumWidener(Builder& b, const Instruction& instruction)
    : b_(b), instruction_(instruction) {
  if (instruction.sums != kI16) return;
  place_ = b.StackArray(b.IntType(32), 1);
  b.Store(b.Constant(0x00010001, b.IntType(32)), place_);
}

void SumWidener::Start() {
  if (place_) ones_ = b_.Regroup(b_.Splat(b_.LoadInOrder(b_.IntType(32), place_)), b_.IntType(16));
}

Value SumWidener::Widen(Value sums) const {
  if (!place_) return sums;
  return b_.CallIntrinsic(instruction_.widens, {b_.Regroup(sums, b_.IntType(16)), ones_},
                          sums.getType());
}

}  // namespace pliant::codegen::cpu
