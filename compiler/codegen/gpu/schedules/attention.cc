#include "compiler/codegen/elements/approximations.h"
#include "compiler/codegen/elements/element_types.h"
#include "compiler/codegen/gpu/schedules.h"
#include "compiler/codegen/gpu/schedules/online_softmax.h"
#include "compiler/codegen/gpu/schedules/tile_product.h"

namespace pliant::codegen::gpu {
namespace {

constexpr int64_t kQueries = 32;  // In a block

// What a thread knows of its rows after some keys. `totals` are of its own keys alone.
struct Running {
  Values maxima;
  Values totals;
  std::vector<Values> sums;  // For each tile of the result's columns

  Values Flat() const {
    Values all = maxima;
    all.append(totals);
    for (const Values& tile : sums) all.append(tile);
    return all;
  }
  static Running From(ValueRange all, size_t rows) {
    Running running = {Values(all.take_front(rows)), Values(all.slice(rows, rows))};
    for (size_t first = 2 * rows; first < all.size(); first += rows) {
      running.sums.emplace_back(all.slice(first, rows));
    }
    return running;
  }
};

// Turns this thread's scores in `weights` into weights, and rescales what came before.
void UpdateSoftmax(Block& block, const TileProduct& product, const Panel& weights,
                   Running& running) {
  Builder& b = block.b;
  for (int row = 0; row < product.rows_for_thread(); ++row) {
    Values slots;
    Values scores;
    Value maximum = running.maxima[row];
    for (int key = 0; key < kColumnsForThread; ++key) {
      slots.push_back(
          weights.At(b, b.Add(product.own_column(), key), b.Add(product.own_row(), row)));
      scores.push_back(b.Load(b.F32(), slots.back()));
      maximum = kGreatestScore.Combine(b, maximum, scores.back());
    }
    maximum = block.CombineThreads(kGreatestScore, maximum, kThreadsAcross);
    const Value offset = OffsetOfScores(b, maximum);
    const auto weight_of = [&](Value score) {
      return ApproximateExpOfNegative(b, b.Sub(score, offset));
    };
    const Value factor = weight_of(running.maxima[row]);
    running.maxima[row] = maximum;
    running.totals[row] = b.Mul(running.totals[row], factor);
    for (Values& tile : running.sums) tile[row] = b.Mul(tile[row], factor);
    for (auto [slot, score] : llvm::zip_equal(slots, scores)) {
      const Value weight = weight_of(score);
      b.Store(weight, slot);
      running.totals[row] = b.Add(running.totals[row], weight);
    }
  }
}

void Normalize(Block& block, const Attention& attention, Running& running) {
  for (size_t row = 0; row < running.totals.size(); ++row) {
    const Value total = block.CombineThreads(kTotalWeight, running.totals[row], kThreadsAcross);
    for (Values& tile : running.sums) tile[row] = Normalized(block, attention, tile[row], total);
  }
}

}  // namespace

void AddAttention(VersionBuilder& version, const Attention& attention) {
  AddBlocks(version, [&](Block& block) {
    block.ShareUnitAmong(1);
    Builder& b = block.b;
    ir::MatmulOp second = attention.second.matmul;
    // A head that is wider still takes several blocks, each of which computes the scores.
    const int64_t column_tiles =
        version.facts().RangeOf(ir::DimsOf(second).back()).max <= kTileColumns ? 1 : 2;
    const shape::Dims tiles = TilesOf(second, kQueries, column_tiles * kTileColumns);
    const ir::Index tile = block.ItemIn(tiles);
    const Value first_row = block.at.Emit(tile[1] * kQueries);
    Values first_columns;
    for (int64_t i = 0; i < column_tiles; ++i) {
      first_columns.push_back(block.at.Emit((tile[2] * column_tiles + i) * kTileColumns));
    }
    const Panel queries(block, kTileDepth, kQueries, ir::DType::kF32);
    const Panel right(block, kTileDepth, kTileColumns, ir::DType::kF32);
    const Panel weights(block, kTileColumns, kQueries, ir::DType::kF32);
    TileProduct by_keys(block, attention.first, tile[0], first_row, kQueries, right);
    TileProduct by_values(block, second, tile[0], first_row, kQueries, right);
    const ir::Element score = attention.ScoreAt(by_keys.index(), block.indexing);
    const size_t rows = by_keys.rows_for_thread();
    const Value keys = block.at.Emit(ir::DimsOf(ir::MatmulOp(attention.first)).back());

    const auto add_keys = [&](Value first_key, ValueRange carried) {
      const Coordinates::Scope scope(block.at);
      const auto store_score = [&](Value row, Value key, Value exists) {
        const auto compute = [&] {
          return RoundTo(b, block.emitter.Compute(score), ir::DTypeOf(score.value));
        };
        b.Store(block.If(exists, compute, kGreatestScore.Identity(b)), weights.At(b, key, row));
      };
      by_keys.ForEachSum(by_keys.Multiply(queries, first_key), first_key, store_score);
      Running running = Running::From(carried, rows);
      UpdateSoftmax(block, by_keys, weights, running);
      const Value count = b.Min(b.Sub(keys, first_key), kTileColumns);
      for (auto [sums, first_column] : llvm::zip_equal(running.sums, first_columns)) {
        sums = b.For(0, count, kTileDepth, sums, [&](Value key, ValueRange so_far) {
          return by_values.AddSteps(so_far, weights, key, b.Add(first_key, key), first_column);
        });
      }
      return running.Flat();
    };
    const Running start = {Values(rows, kGreatestScore.Identity(b)),
                           Values(rows, kTotalWeight.Identity(b)),
                           std::vector(column_tiles, by_values.Zeros())};
    Running running = Running::From(b.For(0, keys, kTileColumns, start.Flat(), add_keys), rows);
    Normalize(block, attention, running);
    for (auto [sums, first_column] : llvm::zip_equal(running.sums, first_columns)) {
      by_values.Finish(sums, first_column, attention.second);
    }
    return block.indexing.Product(tiles);
  });
}

}  // namespace pliant::codegen::gpu
