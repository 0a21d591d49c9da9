#include "fusion/row_tiling.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "fusion/reads.h"
#include "shape_analysis/status.h"

namespace pliant::fusion {
namespace {

using llvm::ArrayRef;
using shape::Expr;

absl::Status Refusal(absl::string_view reason) { return absl::FailedPreconditionError(reason); }

class Tiler {
 public:
  Tiler(ir::FusionOp fusion, ir::Indexing& indexing)
      : body_(*fusion.getBody()), indexing_(indexing) {}

  absl::StatusOr<RowTiling> Run() {
    PLIANT_RETURN_IF_ERROR(ChooseRows());
    row_ = indexing_.NewIndex(tiling_.rows);
    PLIANT_RETURN_IF_ERROR(CollectSteps());
    for (Step& step : steps_) {
      PLIANT_RETURN_IF_ERROR(step.matmul ? CheckMatmul(step) : CheckValue(step));
    }
    PLIANT_RETURN_IF_ERROR(Order());
    return std::move(tiling_);
  }

 private:
  bool Same(Expr a, Expr b) const { return a == b || indexing_.facts().ProvesEqual(a, b); }
  Expr RowCount() const { return indexing_.Product(tiling_.rows); }

  absl::Status ChooseRows() {
    for (auto matmul : body_.getOps<ir::MatmulOp>()) {
      const ArrayRef<Expr> dims = ir::DimsOf(matmul).drop_back();
      const shape::Dims rows = {indexing_.Product(dims.drop_back()), dims.back()};
      if (tiling_.rows.empty()) tiling_.rows = rows;
      if (!Same(rows[0], tiling_.rows[0]) || !Same(rows[1], tiling_.rows[1])) {
        return Refusal("the matmuls are not proved to have the same rows");
      }
    }
    if (body_.getOps<ir::ReduceOp>().empty()) return Refusal("neither has a reduction to stitch");
    for (auto reduce : body_.getOps<ir::ReduceOp>()) {
      const ArrayRef<Expr> dims = ir::DimsOf(reduce);
      const int64_t rank = reduce.getAxes().empty() ? dims.size() : reduce.getAxes().front();
      const Expr rows = indexing_.Product(dims.take_front(rank));
      if (tiling_.rows.empty()) tiling_.rows = {rows};
      if (!Same(rows, RowCount())) {
        return Refusal(absl::StrCat("one works on ", RowCount().ToString(),
                                    " independent rows and the other on ", rows.ToString()));
      }
      tiling_.row_rank[reduce] = rank;
    }
    return absl::OkStatus();
  }

  absl::Status FindRowRank(mlir::Value value) {
    const ArrayRef<Expr> dims = ir::DimsOf(value);
    for (size_t rank = 0; rank <= dims.size() && !tiling_.row_rank.contains(value); ++rank) {
      if (Same(indexing_.Product(dims.take_front(rank)), RowCount())) {
        tiling_.row_rank[value] = static_cast<int64_t>(rank);
      }
    }
    if (tiling_.row_rank.contains(value)) return absl::OkStatus();
    return Refusal(absl::StrCat("a value does not divide into the ", RowCount().ToString(),
                                " rows of the dominant op"));
  }

  absl::Status CollectSteps() {
    llvm::SetVector<mlir::Value> values;
    for (mlir::Operation& op : body_) {
      if (mlir::isa<ir::StageOp, ir::ReduceOp>(op)) values.insert(op.getResult(0));
    }
    values.insert_range(body_.getTerminator()->getOperands());
    for (mlir::Value value : values) {
      PLIANT_ASSIGN_OR_RETURN(const ir::MatmulOp matmul, FindMatmulOf(value, indexing_));
      if (!matmul || value.getDefiningOp<ir::StageOp>()) PLIANT_RETURN_IF_ERROR(FindRowRank(value));
      auto step = llvm::find_if(steps_, [&](Step& s) { return matmul && s.matmul == matmul; });
      (step == steps_.end() ? steps_.emplace_back(Step{{matmul, {}}}) : *step)
          .values.push_back(value);
    }
    return absl::OkStatus();
  }

  // Any element in the current row of `value`, whose first `rank` dims count rows.
  ir::Element InRow(mlir::Value value, int64_t rank) {
    const ArrayRef<Expr> dims = ir::DimsOf(value);
    ir::Index index = indexing_.Reshape(row_, tiling_.rows, dims.take_front(rank));
    llvm::append_range(index, indexing_.NewIndex(dims.drop_front(rank)));
    return {value, index};
  }

  bool IsInRow(const ir::Element& element) const {
    const int64_t rank = tiling_.row_rank.at(element.value);
    return Same(indexing_.Flatten(ArrayRef(element.index).take_front(rank),
                                  ir::DimsOf(element.value).take_front(rank)),
                indexing_.Flatten(row_, tiling_.rows));
  }

  absl::Status CheckReads(const Reads& reads, Step& step) const {
    for (const ir::Element& read : reads.elements) {
      mlir::Operation* op = read.value.getDefiningOp();
      if (op == nullptr || op == step.matmul) continue;
      if (!tiling_.row_rank.contains(read.value) || !IsInRow(read)) {
        return Refusal("a row of the consumer is not proved to need only its own row");
      }
      step.reads.insert(read.value);
    }
    return absl::OkStatus();
  }

  absl::Status CheckValue(Step& step) {
    const mlir::Value value = step.values.front();
    return CheckReads(ReadsToCompute(InRow(value, tiling_.row_rank.at(value)), indexing_), step);
  }

  absl::Status CheckMatmul(Step& step) {
    const mlir::Value rhs = step.matmul.getRhs();
    for (const ir::Element& read :
         ReadsToUse({rhs, indexing_.NewIndex(ir::DimsOf(rhs))}, indexing_).elements) {
      if (read.value.getDefiningOp() != nullptr) {
        return Refusal("each row of the matmul needs all of its right operand");
      }
    }
    const int64_t rank = ir::TypeOf(rhs).rank() - 1;
    PLIANT_RETURN_IF_ERROR(
        CheckReads(ReadsToUse(InRow(step.matmul.getLhs(), rank), indexing_), step));
    const ir::Index index = InRow(step.matmul, rank).index;
    for (mlir::Value value : step.values) {
      const ir::Element target = {value, EpilogueIndex(step.matmul, value, index, indexing_)};
      if (tiling_.row_rank.contains(value) && !IsInRow(target)) {
        return Refusal("the matmul's rows are not the rows of its consumer");
      }
      PLIANT_RETURN_IF_ERROR(CheckReads(ReadsToCompute(target, indexing_), step));
    }
    return absl::OkStatus();
  }

  absl::Status Order() {
    llvm::DenseSet<mlir::Value> done;
    while (!steps_.empty()) {
      const auto ready = llvm::find_if(steps_, [&](const Step& step) {
        return llvm::all_of(step.reads, [&](mlir::Value read) { return done.contains(read); });
      });
      if (ready == steps_.end()) return Refusal("an epilogue needs a whole row of its own matmul");
      done.insert_range(ready->values);
      tiling_.steps.push_back(std::move(*ready));
      steps_.erase(ready);
    }
    return absl::OkStatus();
  }

  mlir::Block& body_;
  ir::Indexing& indexing_;
  RowTiling tiling_;
  ir::Index row_;
  std::vector<Step> steps_;
};

}  // namespace

absl::StatusOr<RowTiling> FindRowTiling(ir::FusionOp fusion, ir::Indexing& indexing) {
  return Tiler(fusion, indexing).Run();
}

}  // namespace pliant::fusion
