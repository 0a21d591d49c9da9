#include "compiler/plan/signature.h"

#include "ir/kernels/ops.h"
#include "shape_analysis/substitute.h"

namespace pliant::plan {
namespace {

using mlir::Operation;
using mlir::Value;
using shape::Expr;

proto::DType ToProto(ir::DType dtype) { return static_cast<proto::DType>(dtype); }

std::string NameAt(mlir::ArrayAttr names, size_t position) {
  return mlir::cast<mlir::StringAttr>(names[position]).str();
}

ir::TensorType TypeIn(mlir::Attribute attribute) {
  return mlir::cast<ir::TensorType>(mlir::cast<mlir::TypeAttr>(attribute).getValue());
}

// Whether `other` runs before `op`, or on another side of a branch.
bool IsDoneBefore(Operation* other, Operation* op) {
  for (Operation* outer = op;; outer = outer->getParentOp()) {
    Operation* found = outer->getBlock()->findAncestorOpInBlock(*other);
    if (found == nullptr) continue;
    return found == outer ? outer != op : found->isBeforeInBlock(outer);
  }
}

// Whether nothing reads `value` once `op` starts to write, apart from its first operand.
bool IsLastReadBy(Value value, Operation* op) {
  return llvm::all_of(value.getUses(), [&](mlir::OpOperand& use) {
    Operation* user = use.getOwner();
    if (mlir::isa<ir::ReshapeOp>(user)) return IsLastReadBy(user->getResult(0), op);
    return &use == &op->getOpOperand(0) || IsDoneBefore(user, op);
  });
}

bool CanOverwrite(Value result, Value input) {
  if (const Value start = ir::pk::StartOf(result)) return start == input && input.hasOneUse();
  Operation* op = result.getDefiningOp();
  return mlir::isa<ir::AppendOp, ir::ScatterOp>(op) && OwnerOf(op->getOperand(0)) == input &&
         IsLastReadBy(input, op);
}

}  // namespace

SignatureWriter::SignatureWriter(ir::ModelOp model, const ir::ShapeFacts& facts,
                                 const Storage& storage, ExprTable& exprs, proto::Program& program)
    : model_(model),
      facts_(facts),
      storage_(storage),
      carries_(ir::CarriesOf(model)),
      exprs_(exprs),
      program_(program) {}

void SignatureWriter::Begin(WeightTable& weights) {
  for (const mlir::BlockArgument argument : model_.getBody()->getArguments())
    AddInput(argument, weights);
  for (size_t i = 0; i < model_.getOutputNames().size(); ++i) {
    program_.add_outputs()->set_name(NameAt(model_.getOutputNames(), i));
  }
  for (const ir::Carry& carry : carries_) AddCarry(carry);
  program_.set_assumed(model_.getAssumed().value_or("").str());
  if (const auto entropy = model_.getEntropy()) {
    program_.mutable_entropy()->set_seed(exprs_.Add(entropy->front()));
    program_.mutable_entropy()->set_call_number(exprs_.Add(entropy->back()));
  }
  if (const auto positions = model_.getPositions()) {
    program_.mutable_positions()->set_kept(exprs_.Add(positions->front()));
    program_.mutable_positions()->set_count(exprs_.Add(positions->back()));
  }
}

void SignatureWriter::AddInput(mlir::BlockArgument argument, WeightTable& weights) {
  const size_t position = argument.getArgNumber();
  const ir::TensorType declared = TypeIn(model_.getInputTypes()[position]);
  proto::Input& input = *program_.add_inputs();
  input.set_name(NameAt(model_.getInputNames(), position));
  input.set_dtype(ToProto(declared.getDtype()));
  exprs_.AddAll(declared.getDims(), *input.mutable_dims());
  for (const Expr dim : declared.getDims())
    input.add_equal_dims(exprs_.Add(facts_.global().Simplify(dim)));
  if (const auto ranks = model_.getOtherRanks()) {
    input.set_other_ranks(static_cast<proto::Input::OtherRanks>((*ranks)[position]));
  }
  if (!model_.getDefaults()) return;
  if (auto pair = mlir::dyn_cast<mlir::ArrayAttr>((*model_.getDefaults())[position])) {
    input.set_default_weight(
        weights.AddDefault(mlir::cast<ir::DataAttr>(pair[0]), TypeIn(pair[1])));
  }
}

void SignatureWriter::AddCarry(const ir::Carry& carry) {
  static_assert(static_cast<int>(ir::Carry::Kind::kFills) == proto::Carry::FILLS);
  proto::Carry& written = *program_.add_carries();
  written.set_input(carry.input);
  written.set_output(carry.output);
  written.set_kind(static_cast<proto::Carry::Kind>(carry.kind));
  if (carry.axis) written.set_axis(*carry.axis);
  if (!carry.room) return;
  written.mutable_room()->set_symbol(exprs_.Add(carry.room));
  written.mutable_room()->set_length(exprs_.Add(carry.length));
}

const ir::Carry* SignatureWriter::CarryOf(Value result) const {
  const auto output = storage_.outputs.find(result);
  if (output == storage_.outputs.end()) return nullptr;
  const auto carry = std::ranges::find(carries_, output->second, &ir::Carry::output);
  return carry == carries_.end() ? nullptr : &*carry;
}

bool SignatureWriter::CanBeInPlace(Value result) const {
  const ir::Carry* carry = CarryOf(result);
  return carry != nullptr &&
         CanOverwrite(result, ir::ModelOp(model_).getBody()->getArgument(carry->input));
}

void SignatureWriter::DescribeAllocation(Value result, bool in_place, proto::Allocate& allocate) {
  const ir::Carry* carry = CarryOf(result);
  if (carry == nullptr) return;
  Operation* op = result.getDefiningOp();
  if (carry->room && ir::DimsOf(result)[*carry->axis].Uses(carry->room)) {
    const Expr capacity = ir::DimsOf(result)[*carry->axis];
    allocate.set_length(exprs_.Add(shape::Substitute(capacity, {{carry->room, carry->room * 0}})));
  }
  allocate.set_in_place(in_place);
  // The other side of a branch would write the caller's buffer while the input is still in use.
  if (allocate.in_place() && op->getParentOp() == model_) {
    proto::Carry& written = *program_.mutable_carries(carry - carries_.data());
    written.set_may_alias(true);
    written.set_overwrites(mlir::isa<ir::pk::LaunchOp>(op));
  }
}

void SignatureWriter::Finish() {
  const std::vector<Expr> names = InputSymbols(model_);
  shape::Substitution plain;
  for (const auto& [symbol, value] : ir::SettingsOf(model_)) plain[symbol] = value;
  for (auto [i, value] : llvm::enumerate(model_.getBody()->getTerminator()->getOperands())) {
    proto::Output& output = *program_.mutable_outputs(i);
    output.set_dtype(ToProto(ir::DTypeOf(value)));
    exprs_.AddAll(ir::DimsOf(value), *output.mutable_dims());
    for (const Expr dim : ir::DimsOf(value)) {
      Expr shown = shape::Substitute(dim, plain);
      if (shown != dim) shown = facts_.global().Simplify(shown);
      output.add_dim_texts(llvm::is_contained(names, shown) ? shown.name() : shown.ToString());
    }
  }
}

}  // namespace pliant::plan
