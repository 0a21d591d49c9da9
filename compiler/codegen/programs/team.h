// The threads that run one program of a user's kernel: one on a CPU, and a block on a GPU.
//
// programs/ says what each element of a block is. A target's team says who computes it.
#ifndef PLIANT_COMPILER_CODEGEN_PROGRAMS_TEAM_H_
#define PLIANT_COMPILER_CODEGEN_PROGRAMS_TEAM_H_

#include <functional>

#include "compiler/codegen/elements/arithmetic.h"

namespace pliant::codegen::programs {

// Most of a row is wholly inside the masks, or wholly outside them, and needs no code for them.
//
//   0               inside_end     outside_begin         columns
//   |---- kInside ------|--- kMixed ---|---- kOutside ------|
enum class Zone { kInside, kMixed, kOutside };

// An element, or with `has_lanes` a vector of them along the row. kMixed is right anywhere.
struct Point {
  mlir::Value row, column;
  bool has_lanes = false;
  Zone zone = Zone::kMixed;
};

// A loop over the elements of a block. A block of one column counts as a row.
struct Sweep {
  struct Zones {
    mlir::Value inside_end;
    mlir::Value outside_begin;  // Null if there is no such zone
  };

  int64_t rows = 1;
  int64_t columns = 1;
  int64_t instructions = 0;  // For one vector
  // Emits the work for a point, and gives its term if it is a reduction's.
  std::function<mlir::Value(const Point&)> emit;

  // These emit the zones of a row, and whether the whole block is inside. Without them it always
  // is.
  std::function<Zones(mlir::Value row)> zones;
  std::function<mlir::Value()> is_all_inside;
  bool has_work_outside = true;
  bool takes_lanes = true;
  bool touches_arrays = true;
};

// The addresses of three row-major matrices, of which the sums overlap neither other.
struct Product {
  mlir::Value lhs, rhs, sums;
  int64_t rows, depth, columns;
  ir::DType factor_type, sum_type;
  bool accumulates;  // Whether the product is added to the sums, and does not replace them
};

// All the threads have the same scalars, and so take the same branches.
class Team {
 public:
  virtual ~Team() = default;

  // It must have no barrier, since a condition may stand around it.
  virtual void ForEach(const Sweep& sweep) = 0;
  // These two write to `totals` what the terms of each row, or of each column, combine to.
  virtual void ReduceRows(const Sweep& sweep, const Reducer& reducer, mlir::Value totals) = 0;
  virtual void ReduceColumns(const Sweep& sweep, const Reducer& reducer, mlir::Value totals) = 0;
  // Returns false, having emitted nothing, if it has no better way than a loop for each element.
  virtual bool Multiply(const Product& product) = 0;

  // The defaults of the rest are for a team of one.

  // What any thread has written before it, all see after it.
  virtual void Barrier() {}
  // Has one thread emit `action`.
  virtual void InOneThread(llvm::function_ref<void()> action) { action(); }
  // Gives all the threads what one of them computes, as a scalar of `dtype` in its memory type.
  virtual mlir::Value FromOneThread(ir::DType /*dtype*/,
                                    llvm::function_ref<mlir::Value()> compute) {
    return compute();
  }
  // Whether `condition` holds in all the threads. Once it has not, it may never be said to again.
  virtual mlir::Value InAllThreads(mlir::Value condition) { return condition; }
};

}  // namespace pliant::codegen::programs

#endif  // PLIANT_COMPILER_CODEGEN_PROGRAMS_TEAM_H_
