#include "ir/kernels/ops.h"

#include "absl/strings/str_cat.h"
#include "ir/data.h"
#include "ir/verify.h"
#include "llvm/ADT/TypeSwitch.h"
#include "mlir/IR/DialectImplementation.h"

// clang-format off
#include "ir/kernels/dialect.cc.inc"
#define GET_TYPEDEF_CLASSES
#include "ir/kernels/types.cc.inc"
#define GET_OP_CLASSES
#include "ir/kernels/ops.cc.inc"
// clang-format on

namespace pliant::ir::pk {
namespace {

bool HasRankZero(Value value, DType dtype) {
  const auto type = mlir::dyn_cast<TensorType>(value.getType());
  return type && type.getDtype() == dtype && type.rank() == 0;
}

bool IsBlock(Value value) {
  const auto type = mlir::dyn_cast<TensorType>(value.getType());
  const auto is_size = [](Expr dim) {
    const int64_t size = dim.constant().value_or(0);
    return llvm::isPowerOf2_64(size) && size > 0 && size <= kMostElementsInBlock;
  };
  return type && !IsNibble(type.getDtype()) && type.rank() <= 2 &&
         llvm::all_of(type.getDims(), is_size) && CountOf(value) <= kMostElementsInBlock;
}

// Its operands and results are blocks already.
bool MayStandInKernel(mlir::Operation* op) {
  return llvm::TypeSwitch<mlir::Operation*, bool>(op)
      .Case<IotaOp, MapOp, TransposeOp>([](auto) { return true; })
      .Case([](ConstantOp constant) { return IsScalar(constant); })
      .Case([](BroadcastOp view) {
        return llvm::all_of_zip(DimsOf(view.getInput()), DimsOf(view),
                                [](Expr from, Expr to) { return from.Is(1) || from == to; });
      })
      .Case([](ReshapeOp view) {
        const Extents from = ExtentsOf(view.getInput());
        const Extents to = ExtentsOf(view);
        return from == to || (from == Extents{to[1], to[0]} && llvm::is_contained(from, 1));
      })
      .Case([](ReduceOp reduce) {
        return reduce.getAxes().size() == 1 && CountOf(reduce) < CountOf(reduce.getInput());
      })
      .Default([](mlir::Operation* other) {
        return mlir::isa<ProgramIdOp, ProgramsOp, LoadOp, StoreOp, DotOp, IfOp, WhileOp, YieldOp>(
            other);
      });
}

LogicalResult VerifyAccess(mlir::Operation* op) {
  const TensorType type = TypeOf(op->getOperand(3));
  const Access access(op);
  return Expect(
      op,
      access.offsets().getType() == type.withDtype(DType::kI64) &&
          access.mask().getType() == type.withDtype(DType::kBool) &&
          mlir::cast<ArrayType>(op->getOperand(0).getType()).getDtype() == access.dtype() &&
          llvm::all_of(op->getResultTypes(), [&](mlir::Type its) { return its == type; }),
      "i64 offsets, a bool mask and the array's elements, all of one shape");
}

}  // namespace

void KernelDialect::initialize() {
  addTypes<ArrayType>();
  addOperations<
#define GET_OP_LIST
#include "ir/kernels/ops.cc.inc"  // NOLINT(readability-duplicate-include): another part of it
      >();
}

Extents ExtentsOf(Value block) {
  Extents extents = {1, 1};
  for (auto [extent, dim] : llvm::zip(llvm::reverse(extents), llvm::reverse(DimsOf(block))))
    extent = *dim.constant();
  return extents;
}

KernelOp KernelOf(LaunchOp launch) {
  return mlir::SymbolTable::lookupNearestSymbolFrom<KernelOp>(launch, launch.getKernelAttr());
}

Value StartOf(Value result) {
  auto launch = result.getDefiningOp<LaunchOp>();
  if (!launch) return {};
  const unsigned number = mlir::cast<mlir::OpResult>(result).getResultNumber();
  return number < launch.getUpdates() ? launch.getInputs().take_back(launch.getUpdates())[number]
                                      : Value();
}

std::string Access::Place() const {
  const auto at = op->getLoc()->findInstanceOf<mlir::FileLineColLoc>();
  if (!at) return "at an unknown line";
  return absl::StrCat("at ", at.getFilename().str(), ":", at.getLine(), ":", at.getColumn());
}

std::string Access::FaultMessage() const {
  const mlir::Attribute name = op->getParentOfType<KernelOp>().getArrays()[array().getArgNumber()];
  return absl::StrCat(mlir::isa<LoadOp>(op) ? "loads" : "stores", " element {0} of '",
                      mlir::cast<mlir::StringAttr>(name).str(), "', which has {1} elements");
}

std::vector<Access> AccessesOf(KernelOp kernel) {
  std::vector<Access> accesses;
  kernel.walk([&](mlir::Operation* op) {
    if (mlir::isa<LoadOp, StoreOp>(op)) accesses.emplace_back(op);
  });
  return accesses;
}

bool StoresTo(mlir::Operation* op, Value array) {
  const auto visit = [&](StoreOp store) {
    return mlir::WalkResult(mlir::success(store.getArray() != array));
  };
  return op->walk(visit).wasInterrupted();
}

LogicalResult KernelOp::verifyRegions() {
  const mlir::ValueRange arguments = getBody()->getArguments();
  const size_t arrays = getArrays().size();
  if (arguments.size() < arrays ||
      !llvm::all_of(arguments.take_front(arrays).getTypes(), llvm::IsaPred<ArrayType>) ||
      !llvm::all_of(arguments.drop_front(arrays),
                    [](Value scalar) { return HasRankZero(scalar, DType::kI64); })) {
    return emitOpError("expects an array for each name, and then only i64 of rank 0");
  }
  const auto visit = [](mlir::Operation* op) -> mlir::WalkResult {
    if (!llvm::all_of(op->getResults(), IsBlock)) {
      return op->emitOpError("expects blocks of at most two dims, which are powers of two, and ")
             << kMostElementsInBlock << " elements";
    }
    return Expect(op, MayStandInKernel(op), "to be outside a kernel, at least in this form");
  };
  return mlir::failure(getBody()->walk<mlir::WalkOrder::PreOrder>(visit).wasInterrupted());
}

LogicalResult LaunchOp::verify() {
  const auto starts_alike = [](Value result) {
    return !StartOf(result) || SameDTypeAndRank(StartOf(result), result);
  };
  return Expect(*this,
                getGrid().size() == 3 && getNumResults() > 0 &&
                    getUpdates() <= std::min(getNumResults(), getNumOperands()) &&
                    llvm::all_of(getResults(), starts_alike),
                "a grid of three sizes, a result, and for each update a result like it");
}

// NOLINTNEXTLINE(readability-identifier-naming): TableGen names the parameter.
LogicalResult LaunchOp::verifySymbolUses(mlir::SymbolTableCollection& symbolTable) {
  auto kernel = symbolTable.lookupNearestSymbolFrom<KernelOp>(*this, getKernelAttr());
  if (!kernel) return emitOpError("expects the name of a kernel");
  llvm::SmallVector<Value> tensors = getInputs().drop_back(getUpdates());
  const size_t read_only = tensors.size();
  llvm::append_range(tensors, getResults());
  const mlir::ValueRange arguments = kernel.getBody()->getArguments();
  const auto fits = [&](Value array, Value tensor) {
    return array.getType() == ArrayType::get(getContext(), DTypeOf(tensor));
  };
  return Expect(*this,
                kernel.getArrays().size() == tensors.size() &&
                    arguments.size() == tensors.size() + getScalars().size() &&
                    llvm::all_of_zip(arguments.take_front(tensors.size()), tensors, fits) &&
                    llvm::none_of(arguments.take_front(read_only),
                                  [&](Value array) { return StoresTo(kernel, array); }),
                "the kernel's arguments, and a result for each array that it stores to");
}

LogicalResult ProgramIdOp::verify() {
  return Expect(*this, HasRankZero(*this, DType::kI64), "an i64 of rank 0");
}

LogicalResult ProgramsOp::verify() {
  return Expect(*this, HasRankZero(*this, DType::kI64), "an i64 of rank 0");
}

LogicalResult LoadOp::verify() { return VerifyAccess(*this); }
LogicalResult StoreOp::verify() { return VerifyAccess(*this); }

LogicalResult DotOp::verify() {
  const TensorType lhs = TypeOf(getLhs());
  const TensorType rhs = TypeOf(getRhs());
  const DType factors = lhs.getDtype();
  const DType sums = factors == DType::kF64 ? factors
                     : IsFloat(factors)     ? DType::kF32
                                            : DType::kI32;
  return Expect(*this,
                lhs.rank() == 2 && SameDTypeAndRank(getLhs(), getRhs()) &&
                    lhs.dim(1) == rhs.dim(0) && factors != DType::kBool &&
                    ByteSize(factors) <= ByteSize(sums) &&
                    getType() == lhs.withDim(1, rhs.dim(1)).withDtype(sums) &&
                    (!getSums() || getSums().getType() == getType()),
                "two matrices of one type that fit each other and their sums");
}

LogicalResult IfOp::verify() {
  return Expect(*this,
                HasRankZero(getCondition(), DType::kBool) &&
                    getThenRegion().getNumArguments() + getElseRegion().getNumArguments() == 0,
                "a bool of rank 0, and regions without arguments");
}

LogicalResult WhileOp::verify() {
  return Expect(*this,
                !getInits().empty() && HasRankZero(getInits()[0], DType::kBool) &&
                    llvm::equal(getInits().getTypes(), getResultTypes()) &&
                    llvm::equal(getBody()->getArgumentTypes(), getResultTypes()),
                "values that keep their types, of which the first is a bool of rank 0");
}

LogicalResult YieldOp::verify() {
  return Expect(*this,
                llvm::equal(getValues().getTypes(), (*this)->getParentOp()->getResultTypes()),
                "the types of the results of the op around it");
}

}  // namespace pliant::ir::pk
