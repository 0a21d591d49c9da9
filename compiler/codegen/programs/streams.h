// Fetches what the next program will load and store, while this one works in its cache.
//
// A program that takes one row would otherwise wait for memory in its first loop and its last, and
// leave memory idle in the others. Each access is guessed to move as far as it did the last time.
#ifndef PLIANT_COMPILER_CODEGEN_PROGRAMS_STREAMS_H_
#define PLIANT_COMPILER_CODEGEN_PROGRAMS_STREAMS_H_

#include "compiler/codegen/programs/elements.h"

namespace pliant::codegen::programs {

class Streams {
 public:
  // They are the accesses to one row that every program makes, each at a place of its own.
  Streams(Frame& frame, pk::KernelOp kernel);

  // Notes where an access is this time.
  void Follow(const pk::Access& access);
  // Has the loop of `op` fetch them, if it is the first that touches no array.
  Sweep FetchedDuring(mlir::Operation* op, Sweep sweep);

 private:
  // The stack has the offset at which the access last started, and then the guess for the next.
  mlir::Value Slot(mlir::Operation* access, int64_t which) const;

  Frame& frame_;
  llvm::MapVector<mlir::Operation*, mlir::Value> slots_;
  bool are_fetched_ = false;
};

}  // namespace pliant::codegen::programs

#endif  // PLIANT_COMPILER_CODEGEN_PROGRAMS_STREAMS_H_
