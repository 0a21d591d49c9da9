#include "compiler/reference/interpreter.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "compiler/reference/primitives.h"
#include "compiler/reference/programs.h"
#include "ir/carries.h"
#include "llvm/ADT/TypeSwitch.h"
#include "shape_analysis/status.h"

namespace pliant::reference {
namespace {

using Arrays = std::vector<Array>;
using shape::Expr;

constexpr double kMostBytes = 0x1p32;

absl::Status Blame(mlir::Operation* op, const absl::Status& status) {
  if (status.ok()) return status;
  return absl::Status(status.code(), absl::StrCat(ir::OriginOf(op), " ", status.message()));
}

absl::StatusOr<int64_t> ValueOf(Expr expr, const shape::Assignment& symbols) {
  if (const std::optional<int64_t> value = shape::Evaluate(expr, symbols)) return *value;
  return absl::InvalidArgumentError(
      absl::StrCat("needs ", expr.ToString(), ", which overflows or is undefined"));
}

absl::StatusOr<Ints> ValuesOf(llvm::ArrayRef<Expr> exprs, const shape::Assignment& symbols) {
  Ints values;
  for (Expr expr : exprs) {
    PLIANT_ASSIGN_OR_RETURN(values.emplace_back(), ValueOf(expr, symbols));
  }
  return values;
}

absl::StatusOr<Ints> DimsOf(mlir::Value value, const shape::Assignment& symbols) {
  PLIANT_ASSIGN_OR_RETURN(Ints dims, ValuesOf(ir::DimsOf(value), symbols));
  double bytes = ir::ByteSize(ir::DTypeOf(value));
  for (int64_t dim : dims) {
    if (dim < 0) return Misfit();
    bytes *= dim;
  }
  if (bytes > kMostBytes) return absl::ResourceExhaustedError("is too large to interpret");
  return dims;
}

Array ElementsOf(ir::ConstantOp constant, const Ints& dims) {
  if (constant.getData().getDtype() == ir::DTypeOf(constant)) return {constant.getData(), dims};
  // It is a packed u4 matrix, which has one column after the other.
  const llvm::StringRef bytes = constant.getData().getBytes().view();
  Array result(ir::DType::kU4, dims);
  for (int64_t i = 0, count = result.size(); i < count; ++i) {
    const int64_t row = i / dims[1];
    const uint8_t pair = bytes[i % dims[1] * (bytes.size() / dims[1]) + row / 2];
    result.SetInteger(i, row % 2 == 0 ? pair % 16 : pair / 16);
  }
  return result;
}

absl::StatusOr<Array> Compute(mlir::Operation* op, llvm::ArrayRef<Array> in, const Ints& dims,
                              const shape::Assignment& symbols) {
  using Result = absl::StatusOr<Array>;
  return llvm::TypeSwitch<mlir::Operation*, Result>(op)
      .Case([&](ir::ConstantOp constant) { return ElementsOf(constant, dims); })
      .Case([&](ir::DimOp dim) -> Result {
        PLIANT_ASSIGN_OR_RETURN(const int64_t value, ValueOf(dim.getValue(), symbols));
        Array result(ir::DType::kI64, {});
        result.SetInteger(0, value);
        return result;
      })
      .Case([&](ir::IotaOp iota) { return Iota(dims, iota.getAxis()); })
      .Case([&](ir::MapOp map) { return EvaluateMap(map.getKind(), ir::DTypeOf(map), in); })
      .Case([&](ir::BroadcastOp) { return EvaluateBroadcast(in[0], dims); })
      .Case([&](ir::ReshapeOp) {
        return CountOf(dims) == in[0].size() ? Result(in[0].Reshaped(dims)) : Misfit();
      })
      .Case([&](ir::TransposeOp move) { return Transpose(in[0], move.getPermutation()); })
      .Case([&](ir::SliceOp slice) -> Result {
        PLIANT_ASSIGN_OR_RETURN(const Ints starts, ValuesOf(slice.getStarts(), symbols));
        PLIANT_ASSIGN_OR_RETURN(const Ints steps, ValuesOf(slice.getSteps(), symbols));
        return Slice(in[0], starts, steps, dims);
      })
      .Case([&](ir::WindowOp window) {
        return SlidingWindows(in[0], window.getAxis(), window.getStride(), window.getDilation(),
                              dims);
      })
      .Case([&](ir::PadOp pad) -> Result {
        PLIANT_ASSIGN_OR_RETURN(const Ints low, ValuesOf(pad.getLow(), symbols));
        return Pad(in[0], in[1], low, dims);
      })
      .Case([&](ir::ConcatOp concat) { return Concat(in, concat.getAxis(), dims); })
      .Case([&](ir::AppendOp append) -> Result {
        PLIANT_ASSIGN_OR_RETURN(const int64_t length, ValueOf(append.getLength(), symbols));
        return Append(in[0], in[1], in[2], append.getAxis(), length, dims);
      })
      .Case([&](ir::NibblesOp nibbles) { return Nibbles(in[0], ir::DTypeOf(nibbles), dims); })
      .Case([&](ir::GatherOp read) {
        return Gather(in[0], in.slice(1), read.getSources(), read.getNonnegative(), dims);
      })
      .Case([&](ir::ReduceOp reduce) { return Reduce(reduce.getKind(), in[0], reduce.getAxes()); })
      .Case([&](ir::ScanOp scan) { return Scan(scan.getKind(), in[0], scan.getAxis()); })
      .Case([&](ir::MatmulOp matmul) {
        const Array rhs = matmul.scales()
                              ? DequantizeBlocks(in[1], in.drop_front(2), matmul.getBlock(),
                                                 matmul.getZeroPoint())
                              : in[1];
        return Matmul(in[0], rhs, ir::DTypeOf(matmul));
      })
      .Case([&](ir::ArgSortOp sort) {
        return Slice(ArgSort(in[0], sort.getAxis(), sort.getDescending()), Ints(dims.size(), 0),
                     Ints(dims.size(), 1), dims);
      })
      .Case(
          [&](ir::ScatterOp scatter) { return Scatter(in[0], in[1], in[2], scatter.getCombine()); })
      .Case([&](ir::TruePositionsOp) { return TruePositions(in[0]); })
      .Case([&](ir::StageOp) { return in[0]; })
      .Default([](mlir::Operation*) { return absl::InternalError("is not a primitive"); });
}

absl::StatusOr<Array> EvaluateUnblamed(mlir::Operation* op, llvm::ArrayRef<Array> operands,
                                       const shape::Assignment& symbols) {
  PLIANT_ASSIGN_OR_RETURN(const Ints dims, DimsOf(op->getResult(0), symbols));
  PLIANT_ASSIGN_OR_RETURN(Array result, Compute(op, operands, dims, symbols));
  if (result.dims() != dims) return Misfit();
  return result;
}

absl::StatusOr<Arrays> RunLaunch(ir::pk::LaunchOp launch, const Arrays& inputs,
                                 const shape::Assignment& symbols) {
  LaunchSizes sizes;
  PLIANT_ASSIGN_OR_RETURN(sizes.grid, ValuesOf(launch.getGrid(), symbols));
  PLIANT_ASSIGN_OR_RETURN(sizes.scalars, ValuesOf(launch.getScalars(), symbols));
  for (const mlir::Value result : launch.getResults()) {
    PLIANT_ASSIGN_OR_RETURN(sizes.result_dims.emplace_back(), DimsOf(result, symbols));
  }
  return RunPrograms(launch, inputs, sizes);
}

// The state of one call.
class Interpreter {
 public:
  // It is the first call with the seed 0.
  explicit Interpreter(ir::ModelOp model) {
    for (Expr symbol : model.getEntropy().value_or(llvm::ArrayRef<Expr>())) symbols_[symbol] = 0;
  }

  absl::StatusOr<Array> BindInput(ir::ModelOp model, size_t index, std::optional<Array> given);
  // As for a plain call. It follows the binding of the inputs.
  absl::Status BindSettings(ir::ModelOp model) {
    for (const auto& [symbol, plain] : ir::SettingsOf(model)) {
      PLIANT_ASSIGN_OR_RETURN(const int64_t value, ValueOf(plain, symbols_));
      symbols_[symbol] = value;
    }
    return absl::OkStatus();
  }

  // Returns the operands of the block's terminator.
  absl::StatusOr<Arrays> RunBlock(mlir::Block& block, const Arrays& arguments);

 private:
  absl::Status RunChecks(mlir::Block::iterator segment);
  absl::Status RunCheck(ir::CheckOp check);
  absl::StatusOr<Arrays> RunOp(mlir::Operation* op, const Arrays& operands);
  absl::Status RunBind(ir::BindOp bind, const Array& input);
  absl::StatusOr<Arrays> RunIf(ir::IfOp branch);
  absl::StatusOr<Arrays> RunLoop(ir::LoopOp loop, Arrays carried);

  // Gives each of `symbols` that is a dim of one of `values` the size in the matching array.
  void BindDims(llvm::ArrayRef<Expr> symbols, mlir::ValueRange values, const Arrays& arrays);
  absl::Status Define(mlir::ValueRange values, const Arrays& arrays);
  Arrays OperandsOf(mlir::Operation* op) const;

  shape::Assignment symbols_;
  llvm::DenseMap<mlir::Value, Array> values_;
};

absl::StatusOr<Array> Interpreter::BindInput(ir::ModelOp model, size_t index,
                                             std::optional<Array> given) {
  const std::string name = mlir::cast<mlir::StringAttr>(model.getInputNames()[index]).str();
  const auto refuse = [&](const std::string& why) {
    return absl::InvalidArgumentError(absl::StrCat("input '", name, "' ", why));
  };
  const auto type_in = [](mlir::Attribute attribute) {
    return mlir::cast<ir::TensorType>(mlir::cast<mlir::TypeAttr>(attribute).getValue());
  };
  if (!given && model.getDefaults()) {
    if (auto pair = mlir::dyn_cast<mlir::ArrayAttr>((*model.getDefaults())[index])) {
      given.emplace(mlir::cast<ir::DataAttr>(pair[0]), *type_in(pair[1]).staticDims());
    }
  }
  if (!given) return refuse("is missing");
  const ir::TensorType type = type_in(model.getInputTypes()[index]);
  if (given->dtype() != type.getDtype()) return refuse("has the wrong element type");
  if (given->rank() != type.rank()) return refuse("has the wrong rank");
  for (auto [dim, size] : llvm::zip(type.getDims(), given->dims())) {
    const int64_t expected =
        dim.constant() ? *dim.constant() : symbols_.try_emplace(dim, size).first->second;
    if (size != expected) {
      return refuse(
          absl::StrCat("has ", size, " for the dim ", dim.ToString(), ", not ", expected));
    }
  }
  return *std::move(given);
}

absl::StatusOr<Arrays> Interpreter::RunBlock(mlir::Block& block, const Arrays& arguments) {
  PLIANT_RETURN_IF_ERROR(RunChecks(block.begin()));
  PLIANT_RETURN_IF_ERROR(Blame(block.getParentOp(), Define(block.getArguments(), arguments)));
  for (mlir::Operation& op : block.without_terminator()) {
    if (mlir::isa<ir::CheckOp>(op)) continue;
    PLIANT_ASSIGN_OR_RETURN(const Arrays results, RunOp(&op, OperandsOf(&op)));
    if (ir::EndsSegment(&op)) PLIANT_RETURN_IF_ERROR(RunChecks(std::next(op.getIterator())));
    PLIANT_RETURN_IF_ERROR(Blame(&op, Define(op.getResults(), results)));
  }
  return OperandsOf(block.getTerminator());
}

absl::Status Interpreter::RunChecks(mlir::Block::iterator segment) {
  for (mlir::Operation* op = &*segment; op != nullptr && !ir::EndsSegment(op);
       op = op->getNextNode()) {
    if (auto check = mlir::dyn_cast<ir::CheckOp>(op)) {
      PLIANT_RETURN_IF_ERROR(Blame(op, RunCheck(check)));
    }
  }
  return absl::OkStatus();
}

absl::Status Interpreter::RunCheck(ir::CheckOp check) {
  PLIANT_ASSIGN_OR_RETURN(const int64_t holds, ValueOf(check.getCondition(), symbols_));
  if (holds != 0) return absl::OkStatus();
  std::vector<std::pair<std::string, std::string>> fields;
  for (auto [i, expr] : llvm::enumerate(check.getValues())) {
    const std::optional<int64_t> value = shape::Evaluate(expr, symbols_);
    fields.emplace_back(absl::StrCat("{", i, "}"), value ? absl::StrCat(*value) : "undefined");
  }
  return absl::InvalidArgumentError(absl::StrReplaceAll(check.getMessage().str(), fields));
}

absl::StatusOr<Arrays> Interpreter::RunOp(mlir::Operation* op, const Arrays& operands) {
  if (auto fusion = mlir::dyn_cast<ir::FusionOp>(op)) return RunBlock(*fusion.getBody(), operands);
  if (auto branch = mlir::dyn_cast<ir::IfOp>(op)) return RunIf(branch);
  if (auto loop = mlir::dyn_cast<ir::LoopOp>(op)) return RunLoop(loop, operands);
  if (auto launch = mlir::dyn_cast<ir::pk::LaunchOp>(op)) {
    absl::StatusOr<Arrays> results = RunLaunch(launch, operands, symbols_);
    PLIANT_RETURN_IF_ERROR(Blame(op, results.status()));
    return results;
  }
  if (auto bind = mlir::dyn_cast<ir::BindOp>(op)) {
    PLIANT_RETURN_IF_ERROR(Blame(op, RunBind(bind, operands[0])));
    return Arrays();
  }
  PLIANT_ASSIGN_OR_RETURN(Array result, Evaluate(op, operands, symbols_));
  return Arrays{std::move(result)};
}

absl::Status Interpreter::RunBind(ir::BindOp bind, const Array& input) {
  int64_t next = 0;
  if (bind.getFirst()) {
    PLIANT_ASSIGN_OR_RETURN(next, ValueOf(*bind.getFirst(), symbols_));
  }
  const int64_t spare = input.size() - std::ssize(bind.getSymbols());
  if (next < 0 || next > spare || (spare > 0 && !bind.getFirst())) return Misfit();
  for (const shape::Expr symbol : bind.getSymbols()) {
    const int64_t value = input.IntegerAt(next++);
    if (symbol.symbol_kind() == shape::SymbolKind::kDim && value < 0) return Misfit();
    symbols_[symbol] = value;
  }
  return absl::OkStatus();
}

absl::StatusOr<Arrays> Interpreter::RunIf(ir::IfOp branch) {
  const absl::StatusOr<int64_t> taken = ValueOf(branch.getCondition(), symbols_);
  PLIANT_RETURN_IF_ERROR(Blame(branch, taken.status()));
  mlir::Region& region = *taken != 0 ? branch.getThenRegion() : branch.getElseRegion();
  PLIANT_ASSIGN_OR_RETURN(Arrays results, RunBlock(region.front(), {}));
  BindDims(branch.getSymbols(), branch.getResults(), results);
  return results;
}

absl::StatusOr<Arrays> Interpreter::RunLoop(ir::LoopOp loop, Arrays carried) {
  mlir::Block& body = *loop.getBody();
  auto next = mlir::cast<ir::ContinueOp>(body.getTerminator());
  const absl::StatusOr<int64_t> trips = ValueOf(loop.getTripCount(), symbols_);
  PLIANT_RETURN_IF_ERROR(Blame(loop, trips.status()));
  absl::StatusOr<int64_t> going = ValueOf(loop.getCondition(), symbols_);
  std::vector<std::string> stacks(loop.getNumResults() - carried.size());
  for (int64_t iteration = 0;; ++iteration) {
    PLIANT_RETURN_IF_ERROR(Blame(loop, going.status()));
    symbols_[loop.getIteration()] = iteration;
    BindDims(loop.getSymbols(), body.getArguments(), carried);
    if (iteration >= *trips || *going == 0) break;
    PLIANT_ASSIGN_OR_RETURN(carried, RunBlock(body, carried));
    for (size_t i = 0; i < stacks.size(); ++i) {
      stacks[i] += carried[body.getNumArguments() + i].bytes();
    }
    carried.resize(body.getNumArguments());
    going = ValueOf(next.getCondition(), symbols_);
  }
  for (std::string& bytes : stacks) {
    const mlir::Value result = loop.getResult(carried.size());
    const absl::StatusOr<Ints> dims = DimsOf(result, symbols_);
    PLIANT_RETURN_IF_ERROR(Blame(loop, dims.status()));
    const ir::DType dtype = ir::DTypeOf(result);
    if (bytes.size() != CountOf(*dims) * ir::ByteSize(dtype)) return Blame(loop, Misfit());
    carried.emplace_back(dtype, *dims, std::move(bytes));
  }
  return carried;
}

void Interpreter::BindDims(llvm::ArrayRef<Expr> symbols, mlir::ValueRange values,
                           const Arrays& arrays) {
  for (auto [value, array] : llvm::zip(values, arrays)) {
    for (auto [dim, size] : llvm::zip(ir::DimsOf(value), array.dims())) {
      if (llvm::is_contained(symbols, dim)) symbols_[dim] = size;
    }
  }
}

absl::Status Interpreter::Define(mlir::ValueRange values, const Arrays& arrays) {
  for (auto [value, array] : llvm::zip_equal(values, arrays)) {
    PLIANT_ASSIGN_OR_RETURN(const Ints dims, ValuesOf(ir::DimsOf(value), symbols_));
    if (dims != array.dims()) return Misfit();
    values_[value] = array;
  }
  return absl::OkStatus();
}

Arrays Interpreter::OperandsOf(mlir::Operation* op) const {
  Arrays operands;
  for (mlir::Value operand : op->getOperands()) operands.push_back(values_.at(operand));
  return operands;
}

}  // namespace

absl::StatusOr<Array> Evaluate(mlir::Operation* op, llvm::ArrayRef<Array> operands,
                               const shape::Assignment& symbols) {
  absl::StatusOr<Array> result = EvaluateUnblamed(op, operands, symbols);
  PLIANT_RETURN_IF_ERROR(Blame(op, result.status()));
  return result;
}

absl::StatusOr<Arrays> RunWithDefaults(ir::ModelOp model,
                                       llvm::ArrayRef<std::optional<Array>> inputs) {
  const size_t count = model.getInputNames().size();
  if (inputs.size() > count) {
    return absl::InvalidArgumentError(
        absl::StrCat("the model has ", count, " inputs, not ", inputs.size()));
  }
  Interpreter interpreter(model);
  Arrays arguments(count);
  for (size_t i = 0; i < count; ++i) {
    PLIANT_ASSIGN_OR_RETURN(
        arguments[i],
        interpreter.BindInput(model, i, i < inputs.size() ? inputs[i] : std::nullopt));
  }
  PLIANT_RETURN_IF_ERROR(interpreter.BindSettings(model));
  return interpreter.RunBlock(*model.getBody(), arguments);
}

absl::StatusOr<Arrays> Run(ir::ModelOp model, llvm::ArrayRef<Array> inputs) {
  return RunWithDefaults(model, std::vector<std::optional<Array>>(inputs.begin(), inputs.end()));
}

}  // namespace pliant::reference
