#include "compiler/padding/proof/mask_reader.h"

#include "ir/data.h"
#include "shape_analysis/substitute.h"

namespace pliant::padding {
namespace {

// A mask is a few ops from where it acts. Past these limits lie the activations of earlier layers.
constexpr int kMostDepth = 64;
constexpr int64_t kMostReads = 4096;
constexpr int64_t kLongestDiagonal = 1 << 14;
constexpr Bounds kNothing = {INFINITY, -INFINITY};

}  // namespace

MaskReader::MaskReader(const Mask& mask, const Ranges& ranges)
    : mask_(mask),
      ranges_(ranges),
      indexing_(ranges.facts()),
      sequence_(indexing_.NewVariable(mask.batch())),
      padding_(indexing_.NewVariable(mask.length())),
      token_(indexing_.NewVariable(mask.length())),
      query_(indexing_.NewVariable(mask.length())),
      count_(indexing_.NewVariable(mask.length() + 1)) {}

void MaskReader::AssumeToken(Expr position) {
  if (!llvm::is_contained(assumed_tokens_, position)) assumed_tokens_.push_back(position);
}

Bounds MaskReader::At(Value value, const Layout& layout, int64_t axis, Expr key, Expr query) {
  values_read_.insert(value);
  ir::Index index;
  for (const Axis& factors : layout) {
    const Expr position = std::ssize(index) == axis ? key : query;
    Expr& coordinate = index.emplace_back(indexing_.Constant(0));
    for (const Factor& factor : factors) {
      coordinate = coordinate * factor.extent + (factor.role == Role::kPlain
                                                     ? indexing_.NewVariable(factor.extent)
                                                     : Extents{sequence_, position}.Of(factor));
    }
  }
  known_.clear();
  reads_left_ = kMostReads;
  return Read({value, index}).bounds;
}

MaskReader::Known MaskReader::Read(const ir::Element& element) {
  Operation* op = element.value.getDefiningOp();
  if (op == nullptr) return ReadInput(element);
  const std::pair key(element.value.getAsOpaquePointer(), element.index);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  if (depth_ == kMostDepth || reads_left_ == 0 || !mlir::isa<ir::Primitive>(op))
    return {ranges_.Of(element.value)};
  --reads_left_;
  ++depth_;
  Known result = Compute(op, element.index);
  result.bounds = Bounds::Both(result.bounds, ranges_.Of(element.value));
  --depth_;
  return known_[key] = result;
}

MaskReader::Known MaskReader::ReadOperand(mlir::OpOperand& operand, const ir::Index& index) {
  return Read({operand.get(), indexing_.OperandIndex(operand, index)});
}

MaskReader::Known MaskReader::Compute(Operation* op, const ir::Index& index) {
  if (ir::IsView(op)) return ReadOperand(op->getOpOperand(0), index);
  if (ir::Selects(op)) {
    Bounds bounds = kNothing;
    for (mlir::OpOperand& part : op->getOpOperands())
      bounds = Bounds::Either(bounds, ReadOperand(part, index).bounds);
    return {bounds};
  }
  return llvm::TypeSwitch<Operation*, Known>(op)
      .Case([&](ir::ConstantOp constant) { return ReadConstant(constant, index); })
      .Case([&](ir::DimOp dim) { return Integer(dim.getValue()); })
      .Case([&](ir::IotaOp iota) { return Integer(index[iota.getAxis()]); })
      .Case([&](ir::MapOp map) { return ReadMap(map, index); })
      .Case([&](ir::GatherOp gather) { return ReadGather(gather, index); })
      .Case([&](ir::ReduceOp reduce) { return ReadReduce(reduce, index); })
      .Default(Known{Bounds::OfType(ir::DTypeOf(op->getResult(0)))});
}

MaskReader::Known MaskReader::Integer(Expr value) const { return {ranges_.Of(value), value}; }

MaskReader::Known MaskReader::ReadInput(const ir::Element& element) const {
  if (element.value != mask_.input) return {ranges_.Of(element.value)};
  const auto is = [&](int axis, Expr at) {
    return indexing_.facts().ProvesEqual(element.index[axis ^ mask_.batch_axis], at);
  };
  const auto is_position = [&](Expr position) { return is(0, sequence_) && is(1, position); };
  if (is_position(padding_)) return {Bounds::Exactly(1 - mask_.token)};
  if (is_position(token_) || is_position(query_) || llvm::any_of(assumed_tokens_, is_position)) {
    return {Bounds::Exactly(mask_.token)};
  }
  return {{0, 1}};
}

// A causal mask may be a table, of which only the diagonal shows that a query sees itself.
std::optional<Bounds> MaskReader::BoundsOnDiagonal(ir::ConstantOp constant,
                                                   const ir::Index& index) const {
  const Expr position = indexing_.Flatten({constant, index});
  const bool is_fixed = position.constant().has_value();
  const int64_t length = is_fixed ? 1 : indexing_.facts().RangeOf(mask_.length()).max;
  if (length > kLongestDiagonal) return std::nullopt;
  const Expr variable = position.Uses(query_) ? query_ : padding_;
  Bounds bounds = kNothing;
  for (int64_t query = 0; query < length; ++query) {
    const std::optional<int64_t> at = shape::Evaluate(position, {{variable, query}});
    if (!at || *at < 0 || *at >= ir::ElementCount(constant.getData())) return std::nullopt;
    bounds = Bounds::Either(bounds, BoundsOfElement(constant.getData(), *at));
  }
  return bounds;
}

MaskReader::Known MaskReader::ReadConstant(ir::ConstantOp constant, const ir::Index& index) {
  const std::optional<Bounds> diagonal = BoundsOnDiagonal(constant, index);
  const Bounds bounds = diagonal ? *diagonal : ranges_.Of(constant.getResult());
  if (!ir::IsInteger(ir::DTypeOf(constant)) || !bounds.Is(bounds.low)) return {bounds};
  return Integer(indexing_.Constant(static_cast<int64_t>(bounds.low)));
}

std::optional<bool> MaskReader::IsLess(Expr a, Expr b) {
  const Expr gap = b - a;
  for (Expr position : {padding_, token_, query_}) {
    const bool is_below_count = gap == count_ - position;
    if (!is_below_count && gap != position + 1 - count_) continue;
    // A model that masks by the count of its tokens agrees with the mask if they come first.
    AssumeToken(indexing_.Constant(0));
    return is_below_count == (position != padding_);
  }
  if (indexing_.facts().Proves(shape::Less(a, b))) return true;
  return indexing_.facts().Refutes(shape::Less(a, b)) ? std::optional(false) : std::nullopt;
}

MaskReader::Known MaskReader::ReadMap(ir::MapOp map, const ir::Index& index) {
  llvm::SmallVector<Bounds> bounds;
  shape::Dims integers;
  for (Value operand : map.getInputs()) {
    const Known known = Read({operand, index});
    bounds.push_back(known.bounds);
    integers.push_back(known.integer);
  }
  const MapKind kind = map.getKind();
  if (kind == MapKind::kSelect && (bounds[0].Is(0) || bounds[0].Is(1))) {
    const int chosen = bounds[0].Is(1) ? 1 : 2;
    return {bounds[chosen], integers[chosen]};
  }
  const Expr x = integers.front();
  const Expr y = integers.back();
  if (x && y && (kind == MapKind::kLt || kind == MapKind::kLe)) {
    const std::optional<bool> holds = IsLess(x, kind == MapKind::kLt ? y : y + 1);
    if (holds) return {Bounds::Exactly(*holds)};
  }
  if (x && y && kind == MapKind::kEq && x == y) return {Bounds::Exactly(1)};
  if (x && y && ir::DTypeOf(map) == DType::kI64) {
    if (kind == MapKind::kCast) return Integer(x);
    if (kind == MapKind::kAdd) return Integer(x + y);
    if (kind == MapKind::kSub) return Integer(x - y);
    if (kind == MapKind::kMul) return Integer(x * y);
  }
  return {BoundsOfMap(kind, ir::DTypeOf(map), bounds)};
}

MaskReader::Known MaskReader::ReadGather(ir::GatherOp gather, const ir::Index& index) {
  shape::Dims positions;
  for (auto [source, dim] : llvm::zip_equal(gather.getSources(), ir::DimsOf(gather.getInput()))) {
    if (source >= 0) continue;
    const Known at = Read({gather.getIndices()[positions.size()], index});
    positions.push_back(at.integer && at.bounds.low >= 0 ? at.integer : indexing_.NewVariable(dim));
  }
  return Read({gather.getInput(), indexing_.GatheredIndex(gather, index, positions)});
}

MaskReader::Known MaskReader::ReadReduce(ir::ReduceOp reduce, const ir::Index& index) {
  if (const auto found = learned_.find(reduce); found != learned_.end()) {
    const auto is_at_query = [&](Expr at) { return !at.Uses(padding_); };
    return {llvm::all_of(index, is_at_query) ? found->second : Bounds::Anything()};
  }
  const DType dtype = ir::DTypeOf(reduce);
  const auto term = [&](Expr position) {
    return Read(
               {reduce.getInput(), indexing_.ReducedIndex(reduce, index, position, mask_.length())})
        .bounds;
  };
  // The terms' positions must be free to differ from every other in the index.
  const auto is_at_key = [&](Expr at) { return at.Uses(token_) || at.Uses(padding_); };
  const bool counts_tokens =
      reduce.getKind() == ir::ReduceKind::kSum && (dtype == DType::kI32 || dtype == DType::kI64) &&
      ir::ReducedDims(reduce) == shape::Dims{mask_.length()} && llvm::none_of(index, is_at_key) &&
      term(token_).Is(1) && term(padding_).Is(0);
  return counts_tokens ? Integer(count_) : Known{Bounds::OfType(dtype)};
}

}  // namespace pliant::padding
