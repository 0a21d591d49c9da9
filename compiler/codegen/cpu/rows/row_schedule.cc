#include "compiler/codegen/cpu/schedules.h"
#include "compiler/codegen/elements/element_types.h"

namespace pliant::codegen::cpu {
namespace {

using shape::Expr;

// One of the results of a reduction.
struct Row {
  Row(ir::Indexing& indexing, ir::ReduceOp reduce)
      : count(reduce.getType().elementCount()),
        variable(indexing.NewVariable(count)),
        index(indexing.Reshape(variable, count, ir::DimsOf(reduce))) {}

  Expr count;
  Expr variable;
  ir::Index index;
};

Reducer ReducerOf(ir::ReduceOp reduce) { return {reduce.getKind(), ir::DTypeOf(reduce)}; }

ir::Element TermAt(const Space& space, ir::ReduceOp reduce, const ir::Index& index,
                   const ir::Indexing& indexing) {
  return {reduce.getInput(), indexing.ReducedIndex(reduce, index, space.position, space.extents)};
}

Value SweepTerms(Body& body, ir::ReduceOp reduce, const ir::Index& index, const Space& space,
                 std::optional<BlockRange> range) {
  const ir::Element term = TermAt(space, reduce, index, body.indexing);
  return Sweep(body.at, space, range, ReducerOf(reduce),
               CopiesFor(reduce.getResult(), Traffic::kInCache),
               [&]() -> Values { return {body.emitter.Use(term)}; })[0];
}

}  // namespace

Space ChooseTermSpace(ir::Indexing& indexing, ir::ReduceOp reduce, const ir::Index& index) {
  return ChooseSpace(indexing, ir::ReducedDims(reduce), [&](const Space& space) {
    return fusion::ReadsToUse(TermAt(space, reduce, index, indexing), indexing);
  });
}

void EmitRowReduction(Body& body, ir::ReduceOp reduce, const ir::Index& index) {
  const Space space = ChooseTermSpace(body.indexing, reduce, index);
  body.emitter.Store({reduce, index}, SweepTerms(body, reduce, index, space, std::nullopt));
}

void AddRowReduction(VersionBuilder& version, ir::ReduceOp reduce) {
  version.AddLaunch([&](Body& body) -> Work {
    const Row row(body.indexing, reduce);
    body.at.ForEach(row.variable, body.begin, body.end,
                    [&] { EmitRowReduction(body, reduce, row.index); });
    return {row.count, version.CyclesFor(body.indexing.Product(ir::ReducedDims(reduce)))};
  });
}

void AddSplitRowReduction(VersionBuilder& version, ir::ReduceOp reduce) {
  Expr blocks;
  Expr partials;
  const auto partial = [&](Body& body, Value position) {
    return body.b.Address(body.InWorkspace(partials), MemoryType(body.b, ir::DTypeOf(reduce)),
                          position);
  };
  version.AddLaunch([&](Body& body) -> Work {
    Builder& b = body.b;
    const Row row(body.indexing, reduce);
    const Space space = ChooseTermSpace(body.indexing, reduce, row.index);
    blocks = space.BlockCount(version.facts());
    partials = version.workspace().Reserve(row.count * blocks, ir::DTypeOf(reduce));
    body.at.For(body.begin, body.end, 1, [&](Value item) {
      const Value per_row = b.Max(body.at.Emit(blocks), 1);
      const Value block = b.Apply(Binary::kRemU, item, per_row);
      body.at.Bind(row.variable, b.Apply(Binary::kDivU, item, per_row));
      const Value sum =
          SweepTerms(body, reduce, row.index, space, BlockRange{block, b.Add(block, 1)});
      b.Store(sum, partial(body, item));
    });
    return {row.count * blocks, version.CyclesFor(space.LongestBlock())};
  });
  version.AddLaunch([&](Body& body) -> Work {
    Builder& b = body.b;
    const Row row(body.indexing, reduce);
    Space space = {{body.indexing.Constant(1), blocks}};
    space.position = body.indexing.NewIndex(space.extents);
    body.at.ForEach(row.variable, body.begin, body.end, [&] {
      const Values total =
          Sweep(body.at, space, std::nullopt, ReducerOf(reduce), 1, [&]() -> Values {
            const Value first = body.at.EmitFirst(row.variable * blocks + space.position[1]);
            return {b.Load(b.VectorOf(MemoryType(b, ir::DTypeOf(reduce))), partial(body, first),
                           body.at.mask())};
          });
      body.emitter.Store({reduce, row.index}, total[0]);
    });
    return {row.count, blocks};
  });
}

}  // namespace pliant::codegen::cpu
