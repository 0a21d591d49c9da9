#include "compiler/codegen/gpu/schedules/library_matmul.h"

#include "compiler/codegen/gpu/schedules.h"
#include "compiler/transforms/precision/operand_rounding.h"

namespace pliant::codegen::gpu {
namespace {

using shape::Expr;

static_assert(static_cast<int>(transforms::Rounding::kBF16) == proto::MatmulCall::TO_BF16);

// Describes `operand` in `found`, and adds to `guard` what the library needs of its strides.
// `variables` run along its batch, rows and columns.
bool FindMatrix(Value operand, const ir::Index& batch, const ir::Index& variables,
                const ir::Indexing& indexing, LibraryMatmul::Matrix& found, Expr& guard) {
  ir::Element element = {operand, batch};
  element.index.insert(element.index.end(), {variables[1], variables[2]});
  const std::optional<Strided> matrix = AsStrided(element, variables, indexing);
  if (!matrix) return false;
  const shape::Dims& strides = matrix->strides;
  const bool by_columns = !indexing.facts().ProvesEqual(strides[2], indexing.Constant(1));
  const Expr length = ir::DimsOf(operand).take_back(2)[by_columns ? 0 : 1];
  const bool one_line = variables[by_columns ? 2 : 1].constant().has_value();
  const Expr leading = one_line ? length : strides[by_columns ? 2 : 1];
  for (Expr condition :
       {shape::Equal(strides[by_columns ? 1 : 2], 1), shape::LessEqual(0, strides[0]),
        shape::LessEqual(length, leading), shape::LessEqual(leading, INT32_MAX)}) {
    guard = shape::And(guard, condition);
  }
  found = {matrix->place, leading, strides[0], by_columns};
  return true;
}

// The result that is `sums` rounded to the 16-bit type of the operands, or null.
Value NarrowResult(Value sums, ir::MatmulOp matmul) {
  ir::MapOp cast = OnlyUser(sums, ir::MapKind::kCast);
  const bool fits = cast && ir::DTypeOf(cast) == ir::DTypeOf(matmul.getLhs()) && IsResult(cast);
  return fits ? cast.getResult() : Value();
}

// Takes as much of the epilogue into the call as the library can do: the addition of one value for
// each column, and the rounding of the result. The bias must be stored in the result's type.
void TakeEpilogue(const ir::Index& index, const ir::Index& variables, const ir::Indexing& indexing,
                  LibraryMatmul& call) {
  ir::MatmulOp matmul = call.section.matmul;
  ir::MapOp add = OnlyUser(matmul, ir::MapKind::kAdd);
  if (!add) {
    if (const Value narrow = NarrowResult(matmul, matmul)) call.product = narrow;
    return;
  }
  ir::Element term = indexing.ThroughViews(
      {OtherOperand(add, matmul), fusion::EpilogueIndex(matmul, add, index, indexing)});
  Value product = add;
  if (ir::MapOp widening = ir::MapOfKind(term.value, ir::MapKind::kCast)) {
    term.value = widening.getInputs().front();
    product = NarrowResult(add, matmul);
    if (!product || ir::DTypeOf(product) != ir::DTypeOf(term.value)) return;
  }
  const std::optional<Strided> bias = AsStrided(term, variables, indexing);
  if (!bias || !bias->strides[0].Is(0) || !bias->strides[1].Is(0) || !bias->strides[2].Is(1))
    return;
  call.product = product;
  call.bias = bias->place;
}

void WriteCall(const LibraryMatmul& matmul, const Place& result, ExprIds id,
               proto::MatmulCall& call) {
  for (const auto& [from, to] :
       {std::pair(matmul.lhs, call.mutable_lhs()), std::pair(matmul.rhs, call.mutable_rhs())}) {
    from.place.Write(id, *to->mutable_place());
    to->set_leading(id(from.leading));
    to->set_batch_stride(id(from.batch_stride));
    to->set_column_major(from.column_major);
  }
  if (matmul.bias) matmul.bias->Write(id, *call.mutable_bias());
  result.Write(id, *call.mutable_result());
  call.set_batch(id(matmul.sizes[0]));
  call.set_m(id(matmul.sizes[1]));
  call.set_n(id(matmul.sizes[2]));
  call.set_k(id(matmul.sizes[3]));
  ir::MatmulOp op = matmul.section.matmul;
  call.set_rounding(static_cast<proto::MatmulCall::Rounding>(transforms::RoundingOf(op)));
  call.set_narrow_operands(ir::IsHalf(ir::DTypeOf(op.getLhs())));
  call.set_narrow_result(ir::IsHalf(ir::DTypeOf(matmul.product)));
}

}  // namespace

bool LibraryMatmul::IsWhole() const { return IsResult(product); }

bool LibraryMatmul::CanRunAtLimits(const DeferredSizes& deferred) const {
  return !deferred.has_turns() && sizes[0].Is(1) && !lhs.column_major &&
         !deferred.AffectsAny({sizes[2], sizes[3], lhs.place.offset, lhs.leading, rhs.place.offset,
                               rhs.leading, bias ? bias->offset : sizes[0]});
}

std::optional<LibraryMatmul> FindLibraryMatmul(const fusion::Section& section,
                                               ir::Indexing& indexing) {
  ir::MatmulOp matmul = section.matmul;
  const ir::DType operands = ir::DTypeOf(matmul.getLhs());
  if (!ir::IsFloat(operands) || operands != ir::DTypeOf(matmul.getRhs())) return std::nullopt;
  const llvm::ArrayRef<Expr> dims = ir::DimsOf(matmul);
  LibraryMatmul call = {section, matmul};
  call.sizes = {indexing.Product(dims.drop_back(2)), dims.drop_back().back(), dims.back(),
                ir::DimsOf(matmul.getLhs()).back()};
  call.guard = indexing.Constant(1);
  for (Expr size : call.sizes) call.guard = shape::And(call.guard, shape::Less(size, INT32_MAX));
  // Without rows there is no launch.
  for (const int number : {0, 2, 3})
    call.guard = shape::And(call.guard, shape::Less(0, call.sizes[number]));
  const ir::Index at = indexing.NewIndex(call.sizes);
  const ir::Index batch = indexing.Reshape(at[0], call.sizes[0], dims.drop_back(2));
  if (!FindMatrix(matmul.getLhs(), batch, {at[0], at[1], at[3]}, indexing, call.lhs, call.guard) ||
      !FindMatrix(matmul.getRhs(), batch, {at[0], at[3], at[2]}, indexing, call.rhs, call.guard)) {
    return std::nullopt;
  }
  ir::Index index = batch;
  index.insert(index.end(), {at[1], at[2]});
  TakeEpilogue(index, {at[0], at[1], at[2]}, indexing, call);
  return call;
}

void AddLibraryMatmul(VersionBuilder& version, const LibraryMatmul& matmul) {
  shape::ExprContext& context = version.facts().context();
  const Place result = PlaceOfResult(version, matmul.product);
  version.launches().push_back({.work = shape::Min(matmul.sizes[1], 1),
                                .item_cost = context.Constant(1),
                                .scratch_bytes = context.Constant(0),
                                .library = [=](proto::LibraryCall& call, ExprIds id) {
                                  WriteCall(matmul, result, id, *call.mutable_matmul());
                                }});
  if (!matmul.IsWhole()) AddLoop(version, matmul.section.values, matmul.product);
}

}  // namespace pliant::codegen::gpu
