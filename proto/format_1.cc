#include "proto/format_1.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "shape_analysis/status.h"

namespace pliant::proto {
namespace {

absl::Status Lacks(absl::string_view what) {
  return absl::DataLossError(absl::StrCat("it has ", what, ", which its format version 1 lacks"));
}

// Takes a launch's scalars one after another. After a flaw it goes on with harmless values.
struct Scalars {
  uint32_t Expr() { return ++taken <= launch.scalars_size() ? launch.scalars(taken - 1) : 0; }

  // The value of a scalar that must be a constant from `least` to `most`.
  template <typename T>
  T Constant(T least, T most) {
    const uint32_t id = Expr();
    if (id < program.exprs_size() && program.exprs(id).op() == Expr::CONSTANT) {
      const int64_t value = program.exprs(id).constant();
      if (value >= least && value <= most) return static_cast<T>(value);
    }
    has_bad_constant = true;
    return least;
  }

  // Returns false for the buffer -1, which only an optional place may have.
  bool Read(MatmulCall::Place& place, bool is_optional = false) {
    const int buffer = Constant(is_optional ? -1 : 0, INT32_MAX);
    place.set_buffer(buffer);
    place.set_offset(Expr());
    return buffer >= 0;
  }

  const Program& program;
  const Launch& launch;
  int taken = 0;
  bool has_bad_constant = false;
};

// The order of the statements is that of the scalars.
void ReadCall(LibraryFunction function, Scalars& next, LibraryCall& call) {
  if (function == ARG_SORT) {
    ArgSortCall& sort = *call.mutable_arg_sort();
    sort.set_dtype(next.Constant(FLOAT32, BFLOAT16));
    sort.set_length(next.Expr());
    sort.set_inner(next.Expr());
    sort.set_descending(next.Constant(false, true));
    sort.set_count(sort.length());  // Format 1 gives every position.
  } else if (function == TRUE_POSITIONS) {
    call.mutable_true_positions()->set_bools(next.Expr());
    call.mutable_true_positions()->set_positions(next.Expr());
  } else if (function == SCATTER) {
    ScatterCall& scatter = *call.mutable_scatter();
    scatter.set_dtype(next.Constant(FLOAT32, BFLOAT16));
    scatter.set_elements(next.Expr());
    scatter.set_updates(next.Expr());
    scatter.set_combine(next.Constant(ScatterCall::REPLACE, ScatterCall::MAX));
    scatter.set_positions(scatter.updates());  // Format 1 has a position for each update.
  } else if (function == MATMUL) {
    MatmulCall& matmul = *call.mutable_matmul();
    for (MatmulCall::Matrix* matrix : {matmul.mutable_lhs(), matmul.mutable_rhs()}) {
      next.Read(*matrix->mutable_place());
      matrix->set_leading(next.Expr());
      matrix->set_column_major(next.Constant(false, true));
      matrix->set_batch_stride(next.Expr());
    }
    if (!next.Read(*matmul.mutable_bias(), /*is_optional=*/true)) matmul.clear_bias();
    next.Read(*matmul.mutable_result());
    matmul.set_batch(next.Expr());
    matmul.set_m(next.Expr());
    matmul.set_n(next.Expr());
    matmul.set_k(next.Expr());
    matmul.set_rounding(next.Constant(MatmulCall::NONE, MatmulCall::TO_BF16));
  }
}

absl::Status UpgradeLaunch(const Program& program, Launch& launch) {
  if (launch.has_call()) return Lacks("a library call with named fields");
  if (!launch.has_library()) return absl::OkStatus();
  const LibraryFunction function = launch.library();
  Scalars next = {program, launch};
  ReadCall(function, next, *launch.mutable_call());
  if (next.taken != launch.scalars_size() || next.has_bad_constant) {
    return absl::DataLossError(
        "a library function has the wrong number of arguments, or one that it does not take");
  }
  launch.clear_scalars();
  return absl::OkStatus();
}

// Protobuf's parser has limited how deeply the steps nest.
absl::Status UpgradeSteps(const Program& program, google::protobuf::RepeatedPtrField<Step>& steps) {
  for (Step& step : steps) {
    if (step.has_kernel()) {
      for (Version& version : *step.mutable_kernel()->mutable_versions()) {
        for (Launch& launch : *version.mutable_launches())
          PLIANT_RETURN_IF_ERROR(UpgradeLaunch(program, launch));
      }
    } else if (step.has_branch()) {
      PLIANT_RETURN_IF_ERROR(UpgradeSteps(program, *step.mutable_branch()->mutable_then_steps()));
      PLIANT_RETURN_IF_ERROR(UpgradeSteps(program, *step.mutable_branch()->mutable_else_steps()));
    } else if (step.has_loop()) {
      PLIANT_RETURN_IF_ERROR(UpgradeSteps(program, *step.mutable_loop()->mutable_steps()));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status UpgradeFormat1(Program& program) {
  const auto has_4_bits = [](const auto& tensor) {
    return tensor.dtype() == UINT4 || tensor.dtype() == INT4;
  };
  if (std::ranges::any_of(program.inputs(), has_4_bits) ||
      std::ranges::any_of(program.outputs(), has_4_bits) ||
      std::ranges::any_of(program.weights(), has_4_bits)) {
    return Lacks("4-bit integers");
  }
  for (const Weight& weight : program.weights()) {
    if (weight.layout() == Weight::PANELS_16 && weight.dtype() != FLOAT32)
      return Lacks("panels that are not float32");
  }
  return UpgradeSteps(program, *program.mutable_steps());
}

}  // namespace pliant::proto
