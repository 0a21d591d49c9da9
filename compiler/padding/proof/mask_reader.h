// Works out what the unchanged model computes at a token or at padding, by following one element's
// index back to the mask.
#ifndef PLIANT_COMPILER_PADDING_PROOF_MASK_READER_H_
#define PLIANT_COMPILER_PADDING_PROOF_MASK_READER_H_

#include "absl/container/flat_hash_map.h"
#include "compiler/padding/proof/layout.h"
#include "compiler/padding/ranges/ranges.h"
#include "ir/indexing.h"

namespace pliant::padding {

class MaskReader {
 public:
  // `ranges` must cover each value that is read, and all before it.
  MaskReader(const Mask& mask, const Ranges& ranges);

  const shape::ConstraintGraph& facts() const { return indexing_.facts(); }

  // Variables for positions in any one sequence: padding, and two tokens that may be the same.
  Expr padding() const { return padding_; }
  Expr token() const { return token_; }
  Expr query() const { return query_; }

  // The positions, in terms of dims, at which the answers take every sequence to have a token.
  const shape::Dims& assumed_tokens() const { return assumed_tokens_; }
  void AssumeToken(Expr position);

  // The elements of `value` whose position on `axis` is `key`, and on any other axis `query`.
  Bounds At(Value value, const Layout& layout, int64_t axis, Expr key, Expr query);
  // The same for a query that is a token.
  Bounds At(Value value, const Layout& layout, int64_t axis, Expr key) {
    return At(value, layout, axis, key, query_);
  }
  // The values that `At` was asked about.
  const llvm::DenseSet<Value>& values_read() const { return values_read_; }

  // Takes `bounds` as those of the reduction's results at tokens.
  void Learn(ir::ReduceOp reduce, const Bounds& bounds) { learned_[reduce] = bounds; }

 private:
  struct Known {
    Bounds bounds;
    Expr integer;  // Null, or exactly its value
  };

  Known Read(const ir::Element& element);
  Known ReadOperand(mlir::OpOperand& operand, const ir::Index& index);
  Known Compute(Operation* op, const ir::Index& index);
  Known ReadInput(const ir::Element& element) const;
  Known ReadConstant(ir::ConstantOp constant, const ir::Index& index);
  std::optional<Bounds> BoundsOnDiagonal(ir::ConstantOp constant, const ir::Index& index) const;
  Known ReadMap(ir::MapOp map, const ir::Index& index);
  Known ReadGather(ir::GatherOp gather, const ir::Index& index);
  Known ReadReduce(ir::ReduceOp reduce, const ir::Index& index);
  Known Integer(Expr value) const;
  // Whether a < b, if that is decided.
  std::optional<bool> IsLess(Expr a, Expr b);

  Mask mask_;
  const Ranges& ranges_;
  ir::Indexing indexing_;
  // Variables, and a symbol for the number of the sequence's tokens
  Expr sequence_, padding_, token_, query_, count_;
  llvm::DenseMap<Operation*, Bounds> learned_;
  llvm::DenseSet<Value> values_read_;
  absl::flat_hash_map<std::pair<void*, ir::Index>, Known> known_;
  int depth_ = 0;
  int64_t reads_left_ = 0;
  shape::Dims assumed_tokens_;
};

}  // namespace pliant::padding

#endif  // PLIANT_COMPILER_PADDING_PROOF_MASK_READER_H_
