// The outputs of a model that take the place of an input in its next call, as a cache does.
#ifndef PLIANT_IR_CARRIES_H_
#define PLIANT_IR_CARRIES_H_

#include <optional>
#include <vector>

#include "ir/ops.h"

namespace pliant::ir {

// The fields mean what they do in proto/model.proto.
//
// A cache with a `room` has a capacity apart from its length. On `axis`, the model's argument has
// max(declared dim, room) and what it yields has max(length, room), of which only the first rows
// count. With a room of 0 both are dense. With enough room they have one layout, and so can have
// one buffer.
struct Carry {
  enum class Kind { kReplaces, kExtends, kFills };

  int64_t input = 0;
  int64_t output = 0;
  Kind kind = Kind::kReplaces;
  std::optional<int64_t> axis;
  shape::Expr room;    // A dim symbol, or null
  shape::Expr length;  // Or a bound on it, if the inputs' shapes do not give it
};

std::vector<Carry> CarriesOf(ModelOp model);
void SetCarries(ModelOp model, llvm::ArrayRef<Carry> carries);

// The rooms, and the symbol of `positions`, each with its value in a plain call.
std::vector<std::pair<shape::Expr, shape::Expr>> SettingsOf(ModelOp model);

}  // namespace pliant::ir

#endif  // PLIANT_IR_CARRIES_H_
