// A model's scopes as people see them: each with a name and the facts that it adds.
#ifndef PLIANT_COMPILER_TRANSFORMS_SCOPES_H_
#define PLIANT_COMPILER_TRANSFORMS_SCOPES_H_

#include <string>
#include <vector>

#include "ir/shape_facts.h"

namespace pliant::transforms {

struct Scope {
  // Such as "then branch of node 'If_3' (If)". Empty for the whole model.
  std::string name;
  mlir::Operation* first = nullptr;  // Of its segment
  // Those that the scope around it does not have.
  absl::Span<const shape::Fact> own_facts;
};

// One for each segment, in the order of the text. They point into `facts`.
std::vector<Scope> ListScopes(ir::ModelOp model, const ir::ShapeFacts& facts);

// The checks of the segment that starts at `first`, in order.
std::vector<ir::CheckOp> ChecksOfSegment(mlir::Operation* first);

// Such as "dim equality".
const char* NameOf(shape::FactKind kind);

}  // namespace pliant::transforms

#endif  // PLIANT_COMPILER_TRANSFORMS_SCOPES_H_
