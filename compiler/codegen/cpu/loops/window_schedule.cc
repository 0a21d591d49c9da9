#include "compiler/codegen/cpu/loops/sweep.h"
#include "compiler/codegen/cpu/schedules.h"
#include "compiler/codegen/elements/arithmetic.h"
#include "compiler/codegen/elements/interleaving.h"
#include "fusion/epilogue.h"
#include "shape_analysis/substitute.h"

namespace pliant::codegen::cpu {
namespace {

using shape::Expr;

// Longer sums need the blocks of the other schedules, to limit their rounding error.
constexpr int64_t kMostTaps = 1024;
constexpr int64_t kMostTapsWrittenOut = 13;
// What an item covers.
constexpr int64_t kTilesInItem = 8;
constexpr int64_t kLengthOfItem = 1024;

class Tile {
 public:
  // `first` is the index of the tile's first window.
  Tile(Body& body, const Sliding& sliding, ir::Index first, int64_t size)
      : body_(body),
        reduce_(sliding.reduce.getDefiningOp<ir::ReduceOp>()),
        reducer_{reduce_.getKind(), ir::DTypeOf(reduce_)},
        axis_(sliding.tile_axis),
        first_(std::move(first)),
        size_(size) {}

  // Stores all but the first `skipped` windows, whose results another tile has.
  void Emit(ValueRange results, Value skipped) {
    Builder& b = body_.b;
    const Values sums =
        AddTaps(reduce_.getAxes(), first_, Values(size_, b.Splat(reducer_.Identity(b))));
    for (int64_t window = 0; window < size_; ++window) {
      const auto store = [&] {
        const Coordinates::Scope scope(body_.at);
        body_.at.Remember(reduce_, {}, sums[window]);
        for (Value value : results) {
          const ir::Element element = {
              value, body_.indexing.Reshape(Shifted(first_, window), ir::DimsOf(reduce_),
                                            ir::DimsOf(value))};
          body_.emitter.Store(element, body_.emitter.Compute(element));
        }
      };
      window + 1 == size_ ? store() : b.If(b.Less(skipped, window + 1), store);
    }
  }

 private:
  ir::Index Shifted(ir::Index index, int64_t window) const {
    if (window > 0) index[axis_] = index[axis_] + window;
    return index;
  }

  // The taps that follow the tile's axis are written out, which is what lets the windows share.
  Values AddTaps(llvm::ArrayRef<int64_t> axes, ir::Index index, Values sums) {
    const llvm::ArrayRef<Expr> dims = ir::DimsOf(reduce_.getInput());
    const auto loops = [&](int64_t axis) {
      return axis != axis_ + 1 || dims[axis].constant().value_or(INT64_MAX) > kMostTapsWrittenOut;
    };
    if (const auto* found = llvm::find_if(axes, loops); found != axes.end()) {
      llvm::SmallVector<int64_t> rest(axes);
      llvm::erase(rest, *found);
      index[*found] = body_.indexing.NewVariable(dims[*found]);
      return body_.b.For(0, body_.at.Emit(dims[*found]), 1, sums,
                         [&](Value tap, ValueRange carried) {
                           const Coordinates::Scope scope(body_.at);
                           body_.at.Bind(index[*found], tap);
                           return AddTaps(rest, index, carried);
                         });
    }
    const int64_t taps = axes.empty() ? 1 : *dims[axes.front()].constant();
    for (int64_t window = 0; window < size_; ++window) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        if (!axes.empty()) index[axes.front()] = body_.indexing.Constant(tap);
        sums[window] = reducer_.Combine(
            body_.b, sums[window], body_.emitter.Use({reduce_.getInput(), Shifted(index, window)}));
      }
    }
    return sums;
  }

  Body& body_;
  ir::ReduceOp reduce_;
  const Reducer reducer_;
  const int64_t axis_;
  const ir::Index first_;
  const int64_t size_;
};

}  // namespace

std::optional<Sliding> FindSliding(ir::FusionOp fusion, const shape::ConstraintGraph& facts) {
  // The other schedules repeat fusion's proofs, and need the variables numbered as they were there.
  ir::Indexing indexing(facts);
  ir::ReduceOp reduce = fusion::FindWindowReduction(fusion);
  if (!reduce || !fusion::HasOnlyEpilogue(fusion, reduce) ||
      indexing.facts().RangeOf(indexing.Product(ir::ReducedDims(reduce))).max > kMostTaps)
    return std::nullopt;
  const llvm::ArrayRef<Expr> dims = ir::DimsOf(reduce);
  const int64_t lane_axis = InnermostAxis(dims);
  if (lane_axis < 0) return std::nullopt;
  const ir::Index index = indexing.NewIndex(dims);
  for (const ir::Element& read : fusion::ReadsToCompute({reduce, index}, indexing).elements) {
    const std::optional<Expr> stride = shape::StrideAlong(indexing.Flatten(read), index[lane_axis]);
    if (!stride || !IsShortStride(indexing.facts().RangeOf(*stride).max)) return std::nullopt;
  }
  return Sliding{reduce, lane_axis, InnermostAxis(dims.take_front(lane_axis))};
}

void AddWindows(VersionBuilder& version, const Sliding& sliding, int64_t tile_size) {
  version.AddLaunch([&](Body& body) -> Work {
    Builder& b = body.b;
    Coordinates& at = body.at;
    const llvm::ArrayRef<Expr> dims = ir::DimsOf(sliding.reduce);
    const Expr length = dims[sliding.lane_axis];
    const Expr windows =
        sliding.tile_axis < 0 ? body.indexing.Constant(1) : dims[sliding.tile_axis];
    const int64_t most_windows = kTilesInItem * kWindowsInTile;
    shape::Dims items = dims.vec();
    items[sliding.lane_axis] = at.facts().Simplify(shape::CeilDiv(length, kLengthOfItem));
    if (sliding.tile_axis >= 0)
      items[sliding.tile_axis] = at.facts().Simplify(shape::CeilDiv(windows, most_windows));
    const Expr count = body.indexing.Product(items);
    const Expr item = body.indexing.NewVariable(count);
    const ir::Index place = body.indexing.Reshape(item, count, items);
    ir::Index index = body.indexing.NewIndex(dims);
    const Expr first = body.indexing.NewVariable(windows - (tile_size - 1));
    if (sliding.tile_axis >= 0) index[sliding.tile_axis] = first;

    at.ForEach(item, body.begin, body.end, [&] {
      for (int64_t axis = 0; axis < sliding.tile_axis; ++axis)
        at.Bind(index[axis], at.Emit(place[axis]));
      const Value begin = at.Emit(place[sliding.lane_axis] * kLengthOfItem);
      const Value end = b.Min(b.Add(begin, kLengthOfItem), at.Emit(length));
      const Value from =
          sliding.tile_axis < 0 ? b.Int(0) : at.Emit(place[sliding.tile_axis] * most_windows);
      at.For(from, b.Min(b.Add(from, most_windows), at.Emit(windows)), tile_size, [&](Value own) {
        // The last tile is moved back until it fits.
        const Value start = tile_size == 1 ? own : b.Min(own, at.Emit(windows - tile_size));
        at.Bind(first, start);
        ForLanes(at, {index[sliding.lane_axis], length}, begin, end, [&] {
          Tile(body, sliding, index, tile_size)
              .Emit(version.fusion().getBody()->getTerminator()->getOperands(), b.Sub(own, start));
          return Values();
        });
      });
    });
    const Expr taps =
        body.indexing.Product(ir::ReducedDims(sliding.reduce.getDefiningOp<ir::ReduceOp>()));
    return {count, (version.CyclesFor(shape::Min(length, kLengthOfItem)) +
                    shape::CeilDiv(shape::Min(length, kLengthOfItem), b.lanes()) * taps) *
                       shape::Min(windows, most_windows)};
  });
}

}  // namespace pliant::codegen::cpu
