#include "compiler/codegen/elements/faults.h"

#include <cstddef>

#include "ral/kernel_abi.h"

namespace pliant::codegen {
namespace {

Value Field(Builder& b, Value fault, size_t offset) {
  return b.Offset(fault, static_cast<int64_t>(offset));
}

}  // namespace

Value HasNoFault(Builder& b, Value fault) {
  return b.Equal(b.Load(b.I64(), Field(b, fault, offsetof(PliantFault, site))), 0);
}

void ReportFault(Builder& b, Value fault, Value bad, int64_t site, Value value, Value limit) {
  b.If(b.AnyLane(bad), [&] {
    b.If(HasNoFault(b, fault), [&] {
      Value first = b.Lane(value, b.lanes() - 1);
      for (int lane = b.lanes() - 2; lane >= 0 && IsVector(value); --lane) {
        first = b.Select(b.Lane(bad, lane), b.Lane(value, lane), first);
      }
      b.Store(b.Int(site), Field(b, fault, offsetof(PliantFault, site)));
      b.Store(first, Field(b, fault, offsetof(PliantFault, value)));
      b.Store(limit, Field(b, fault, offsetof(PliantFault, limit)));
    });
  });
}

}  // namespace pliant::codegen
