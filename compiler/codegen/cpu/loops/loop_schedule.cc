#include <algorithm>

#include "compiler/codegen/cpu/loops/sweep.h"
#include "compiler/codegen/cpu/schedules.h"
#include "compiler/codegen/elements/interleaving.h"

namespace pliant::codegen::cpu {
namespace {

using shape::Expr;

// Where each element stands for a whole loop, short blocks leave more of them to share out.
constexpr int64_t kLengthOfHeavyBlock = 64;

// The loop's body is emitted once for each element of a run.
int64_t LongestRun(mlir::ValueRange values, const Body& body) {
  constexpr int64_t kMostInstructions = 600;
  return std::min<int64_t>({kMostInterleaved, body.b.lanes() - 1,
                            kMostInstructions / (CostOf(values).instructions + 1)});
}

}  // namespace

void AddLoop(VersionBuilder& version, mlir::ValueRange values, bool strided) {
  version.AddLaunch([&](Body& body) -> Work {
    Space space = ChooseLoopSpace(body.indexing, values, strided);
    Expr terms = body.indexing.Constant(1);
    int copies = CopiesFor(values, Traffic::kStreaming);
    if (auto reduce = values.front().getDefiningOp<ir::ReduceOp>()) {
      terms = body.indexing.Product(ir::ReducedDims(reduce));
      space.block_length = kLengthOfHeavyBlock;
      copies = 1;
    } else if (const auto runs =
                   ChooseSpaceOfRuns(body.indexing, values, space, LongestRun(values, body))) {
      space = *runs;
      copies = 1;
    }
    Sweep(body.at, space, BlockRange{body.begin, body.end}, {}, copies, [&] {
      for (Value value : values) {
        Values run;
        for (int64_t within = 0; within < space.run; ++within) {
          const ir::Element element = space.ElementOf(value, body.indexing, within);
          body.at.Remember(value, element.index, run.emplace_back(body.emitter.Compute(element)));
        }
        body.emitter.Store(space.ElementOf(value, body.indexing), run);
      }
      return Values();
    });
    return {space.BlockCount(version.facts()),
            version.CyclesFor(space.LongestBlock() * terms * space.run)};
  });
}

void AddScan(VersionBuilder& version, ir::ScanOp scan) {
  version.AddLaunch([&](Body& body) -> Work {
    const llvm::ArrayRef<Expr> dims = ir::DimsOf(scan);
    const size_t axis = scan.getAxis();
    Space space = {{body.indexing.Product(dims.take_front(axis)),
                    body.indexing.Product(dims.drop_front(axis + 1))}};
    space.position = body.indexing.NewIndex(space.extents);
    space.block_length = kLengthOfHeavyBlock;
    const Expr step = body.indexing.NewVariable(dims[axis]);
    const ir::Index index =
        body.indexing.Reshape({space.position[0], step, space.position[1]},
                              {space.extents[0], dims[axis], space.extents[1]}, dims);

    const auto run_along_axis = [&] {
      body.emitter.StoreScan(scan, index, step);
      return Values();
    };
    if (space.length().Is(1)) {
      body.at.ForEach(space.position[0], body.begin, body.end, run_along_axis);
    } else {
      Sweep(body.at, space, BlockRange{body.begin, body.end}, {}, 1, run_along_axis);
    }
    return {space.BlockCount(version.facts()),
            version.CyclesFor(space.LongestBlock()) * dims[axis]};
  });
}

}  // namespace pliant::codegen::cpu
