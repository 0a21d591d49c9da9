// Finds regions that were seen before, so that equal code is generated and compiled once.
#ifndef PLIANT_COMPILER_CODEGEN_ELEMENTS_REGION_SET_H_
#define PLIANT_COMPILER_CODEGEN_ELEMENTS_REGION_SET_H_

#include <cstddef>
#include <map>
#include <utility>

#include "mlir/IR/Region.h"

namespace pliant::codegen {

// Regions are equal if they differ in locations alone. Each must outlive the set.
class RegionSet {
 public:
  // The number of the region equal to this one, counting from 0, and whether it is new.
  std::pair<size_t, bool> Insert(mlir::Region& region);

 private:
  std::multimap<size_t, std::pair<mlir::Region*, size_t>> by_hash_;
};

}  // namespace pliant::codegen

#endif  // PLIANT_COMPILER_CODEGEN_ELEMENTS_REGION_SET_H_
