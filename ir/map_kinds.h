// The properties of each kind of pl.map. dialect.td says what each computes.
#ifndef PLIANT_IR_MAP_KINDS_H_
#define PLIANT_IR_MAP_KINDS_H_

#include "ir/dialect.h"

namespace pliant::ir {

struct MapProperties {
  enum Flag {
    kCommutes = 1,  // Its two operands may change places.
    kCompares = 2,  // Its result is bool.
    kConverts = 4,  // Its result has a dtype of its own. Otherwise it has its last operand's.
    kDivides = 8,   // Of integers, it fails the call if its last operand is 0.
  };

  size_t arity;
  bool (*takes)(DType last_operand);
  // Vector instructions for one vector of f32 or narrower floats, of f64, and of anything else.
  int float_cost, f64_cost, integer_cost;
  int flags = 0;

  bool Has(Flag flag) const { return (flags & flag) != 0; }
};

const MapProperties& PropertiesOf(MapKind kind);

}  // namespace pliant::ir

#endif  // PLIANT_IR_MAP_KINDS_H_
