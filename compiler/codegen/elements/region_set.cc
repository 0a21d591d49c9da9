#include "compiler/codegen/elements/region_set.h"

#include "mlir/IR/Operation.h"
#include "mlir/IR/OperationSupport.h"

namespace pliant::codegen {

std::pair<size_t, bool> RegionSet::Insert(mlir::Region& region) {
  using Equivalence = mlir::OperationEquivalence;
  llvm::hash_code hash = 0;
  region.walk([&](mlir::Operation* op) {
    hash = llvm::hash_combine(
        hash, Equivalence::computeHash(op, Equivalence::ignoreHashValue,
                                       Equivalence::ignoreHashValue, Equivalence::IgnoreLocations));
  });
  for (const auto& [key, seen] : llvm::make_range(by_hash_.equal_range(hash))) {
    if (Equivalence::isRegionEquivalentTo(seen.first, &region, Equivalence::IgnoreLocations)) {
      return {seen.second, false};
    }
  }
  const size_t number = by_hash_.size();
  by_hash_.insert({hash, {&region, number}});
  return {number, true};
}

}  // namespace pliant::codegen
