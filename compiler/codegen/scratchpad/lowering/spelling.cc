#include "compiler/codegen/scratchpad/lowering/spelling.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace pliant::codegen::scratchpad {
namespace {

namespace arith = mlir::arith;

struct Row {
  llvm::StringRef op;
  const char* opcode;
  bool is_signed = true;
  // Whether a byte of 0 or 1 gives the same result as one bit would.
  bool takes_bools = false;
};

constexpr Row kRows[] = {{"addi", "add"},
                         {"subi", "sub"},
                         {"muli", "mul"},
                         {"divsi", "div"},
                         {"divui", "div", false},
                         {"remsi", "rem"},
                         {"remui", "rem", false},
                         {"minsi", "min"},
                         {"maxsi", "max"},
                         {"minui", "min", false, true},
                         {"maxui", "max", false, true},
                         {"andi", "and", false, true},
                         {"ori", "or", false, true},
                         {"xori", "xor", false, true},
                         {"shli", "shl"},
                         {"shrsi", "shr"},
                         {"shrui", "shr", false},
                         {"addf", "add"},
                         {"subf", "sub"},
                         {"mulf", "mul"},
                         {"divf", "div"},
                         {"negf", "neg"},
                         {"absf", "abs"},
                         {"sqrt", "sqrt"},
                         {"floor", "floor"},
                         {"ceil", "ceil"},
                         {"roundeven", "round"},
                         {"fma", "fma"},
                         {"select", "select", true, true},
                         {"bitcast", "move"},
                         {"extsi", "convert"},
                         {"extui", "convert", false, true},
                         {"trunci", "convert"},
                         {"extf", "convert"},
                         {"truncf", "convert"},
                         {"sitofp", "convert"},
                         {"uitofp", "convert", false, true},
                         {"fptosi", "convert"},
                         {"fptoui", "convert", false}};

// By predicate. One that is "greater" has its operands exchanged.
constexpr Row kIntegerComparisons[] = {{"eq", "eq", false, true},
                                       {"ne", "ne", false, true},
                                       {"slt", "lt"},
                                       {"sle", "le"},
                                       {"sgt", "lt"},
                                       {"sge", "le"},
                                       {"ult", "lt", false, true},
                                       {"ule", "le", false, true},
                                       {"ugt", "lt", false, true},
                                       {"uge", "le", false, true}};
constexpr Row kFloatComparisons[] = {{"oeq", "eq"}, {"une", "ne"}, {"olt", "lt"}, {"ole", "le"}};

// Empty unless it is a comparison.
llvm::StringRef PredicateOf(mlir::Operation* op) {
  if (auto integers = mlir::dyn_cast<arith::CmpIOp>(op))
    return stringifyEnum(integers.getPredicate());
  auto floats = mlir::dyn_cast<arith::CmpFOp>(op);
  return floats ? stringifyEnum(floats.getPredicate()) : "";
}

}  // namespace

int64_t BytesOf(mlir::Type type) { return llvm::divideCeil(type.getIntOrFloatBitWidth(), 8); }

std::string TypeName(mlir::Type type, bool is_signed) {
  return absl::StrCat(type.isFloat() ? "f" : is_signed ? "i" : "u", 8 * BytesOf(type));
}

absl::Status Lacks(mlir::Operation* op) {
  return absl::UnimplementedError(
      absl::StrCat("the chip has no instruction for ", op->getName().getStringRef().str()));
}

absl::StatusOr<Spelling> Spell(mlir::Operation* op) {
  const llvm::StringRef predicate = PredicateOf(op);
  const llvm::ArrayRef<Row> rows = predicate.empty() ? llvm::ArrayRef(kRows)
                                   : mlir::isa<arith::CmpIOp>(op)
                                       ? llvm::ArrayRef(kIntegerComparisons)
                                       : kFloatComparisons;
  const Row* row = std::ranges::find(
      rows, predicate.empty() ? op->getName().stripDialect() : predicate, &Row::op);
  if (row == rows.end()) return Lacks(op);
  const mlir::Type from = op->getOperands().back().getType();
  const mlir::Type to = op->getResult(0).getType();
  if (!from.isIntOrFloat() || from.isBF16() || to.isBF16() ||
      (!row->takes_bools && (from.isInteger(1) || (to.isInteger(1) && predicate.empty())))) {
    return Lacks(op);
  }
  Spelling spelling = {absl::StrCat(row->opcode, ".", TypeName(from, row->is_signed)),
                       op->getOperands()};
  if (row->opcode == llvm::StringRef("convert"))
    absl::StrAppend(&spelling.mnemonic, ".", TypeName(to, row->is_signed));
  if (predicate.contains('g')) std::swap(spelling.operands[0], spelling.operands[1]);
  return spelling;
}

}  // namespace pliant::codegen::scratchpad
