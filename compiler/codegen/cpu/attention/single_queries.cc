// The schedule of attention with one query in each matrix.
#include <limits>
#include <numeric>

#include "compiler/codegen/cpu/attention/hidden_keys.h"
#include "compiler/codegen/cpu/attention/online_softmax.h"
#include "compiler/codegen/cpu/matmul/direct_product.h"
#include "compiler/codegen/cpu/schedules.h"
#include "compiler/codegen/elements/element_types.h"

namespace pliant::codegen::cpu {
namespace {

using shape::Expr;

// Few enough that two threads can share three heads evenly, and that their values stay cached.
constexpr int64_t kMostKeysInChunk = 64;
// Whole vectors on every target.
constexpr int64_t kAlignment = 16;

Expr Aligned(Expr count) { return shape::CeilDiv(count, kAlignment) * kAlignment; }

// What the chunks leave in the workspace. For each matrix and each chunk there is the average of
// its values, and then what was seen of its scores.
struct Parts {
  Parts(VersionBuilder& version, const Attention& attention, Expr matrices)
      : keys(ir::DimsOf(attention.scores).back()),
        columns(ir::DimsOf(attention.second.matmul->getResult(0)).back()),
        chunks(shape::Max(shape::CeilDiv(keys, kMostKeysInChunk), 1)),
        stride(Aligned(columns) + kAlignment),
        offset(version.workspace().Reserve(matrices * chunks * stride, ir::DType::kF32)) {}

  Value At(Body& body, Value matrix, Value chunk) const {
    Builder& b = body.b;
    const Value part = b.Add(b.Mul(matrix, body.at.Emit(chunks)), chunk);
    return b.Address(body.InWorkspace(offset), b.F32(), b.Mul(part, body.at.Emit(stride)));
  }
  Value SeenAt(Body& body, Value part, int field) const {
    return body.b.Address(part, body.b.F32(), body.at.Emit(Aligned(columns) + field));
  }

  const Expr keys, columns, chunks, stride, offset;
};

// The matrices, as groups of neighbours that have the same keys and values.
class Groups {
 public:
  Groups(const Attention& attention, ir::Indexing& indexing)
      : indexing_(indexing),
        matrices_(ir::DimsOf(attention.first->getResult(0)).drop_back(2).vec()) {
    if (matrices_.empty()) matrices_.push_back(indexing.Constant(1));
    const int64_t heads = indexing.facts().DivisorOf(matrices_.back());
    for (size = kMostDirectRows;; --size) {
      if (heads % size != 0) continue;
      dims = matrices_;
      dims.back() = indexing.facts().Simplify(shape::FloorDiv(dims.back(), size));
      index = indexing.NewIndex(dims);
      member = indexing.NewVariable(indexing.Constant(size));
      if (size == 1 || (IsShared(attention.first) && IsShared(attention.second.matmul))) return;
    }
  }

  // An element of `value` in the matrix `which` of the group at `index`.
  ir::Element At(Value value, Expr which, Expr row, Expr column) const {
    ir::Index matrix = index;
    matrix.back() = matrix.back() * size + which;
    ir::Index result = indexing_.Reshape(matrix, matrices_, ir::DimsOf(value).drop_back(2));
    result.insert(result.end(), {row, column});
    return {value, result};
  }

  int64_t size = 1;
  shape::Dims dims;
  ir::Index index;  // Variables
  Expr member;

 private:
  bool IsShared(ir::MatmulOp matmul) const {
    const ir::Index within = indexing_.NewIndex(ir::DimsOf(matmul.getRhs()).take_back(2));
    return !indexing_
                .Flatten(indexing_.ThroughViews(At(matmul.getRhs(), member, within[0], within[1])))
                .Uses(member);
  }

  ir::Indexing& indexing_;
  shape::Dims matrices_;
};

class Chunks {
 public:
  Chunks(Body& body, const Attention& attention, const Parts& parts)
      : body_(body),
        b_(body.b),
        at_(body.at),
        attention_(attention),
        first_(attention.first),
        second_(attention.second.matmul),
        parts_(parts),
        groups_(attention, body.indexing),
        zero_(body.indexing.Constant(0)),
        depth_(ir::DimsOf(first_.getLhs()).back()),
        step_(body.indexing.NewVariable(depth_)),
        key_(body.indexing.NewVariable(parts.keys)),
        column_(body.indexing.NewVariable(parts.columns)),
        length_(Aligned(shape::CeilDiv(parts.keys, parts.chunks))),
        scores_(b_.StackArray(b_.F32(), groups_.size * kMostKeysInChunk)) {}

  Work Emit() {
    constexpr int64_t kElementsPerCycle = 2;  // Memory is the limit.
    at_.For(body_.begin, body_.end, 1, [&](Value item) {
      const Value next_keys = StartOfItem(b_.Add(item, 1));
      const Stretch keys = Enter(item);
      const Value is_visible = IsVisible(keys);
      // A hidden chunk is taken as one without keys.
      EmitChunk(is_visible ? Stretch{key_, keys.extent, keys.first,
                                     b_.Select(is_visible, keys.end, keys.first), keys.divisor}
                           : keys,
                next_keys);
    });
    return {body_.indexing.Product(groups_.dims) * parts_.chunks,
            shape::FloorDiv(length_ * (depth_ + parts_.columns), kElementsPerCycle)};
  }

 private:
  ir::Element KeyAt(Expr key, Expr step) const {
    return groups_.At(first_.getRhs(), zero_, step, key);
  }
  ir::Element ValueAt(Expr key, Expr column) const {
    return groups_.At(second_.getRhs(), zero_, key, column);
  }
  ir::Index Product() const { return groups_.At(first_, groups_.member, zero_, key_).index; }
  Stretch Whole(Expr variable, Expr extent) {
    return {variable, extent, b_.Int(0), at_.Emit(extent), at_.facts().DivisorOf(extent)};
  }

  // Binds the group, and gives the chunk's keys. The chunks are about equally long.
  Stretch Enter(Value item) {
    const Value chunks = at_.Emit(parts_.chunks);
    group_ = b_.Apply(Binary::kDivU, item, chunks);
    chunk_ = b_.Apply(Binary::kRemU, item, chunks);
    const Expr count = body_.indexing.Product(groups_.dims);
    const Expr flat = body_.indexing.NewVariable(count);
    at_.Bind(flat, group_);
    for (auto [variable, value] :
         llvm::zip_equal(groups_.index, body_.indexing.Reshape(flat, count, groups_.dims)))
      at_.Bind(variable, at_.Emit(value));
    const Value first = b_.Mul(chunk_, at_.Emit(length_));
    const Value end = b_.Min(b_.Add(first, at_.Emit(length_)), at_.Emit(parts_.keys));
    return {key_, parts_.keys, first, end,
            std::gcd(at_.facts().DivisorOf(parts_.keys), kAlignment)};
  }

  // Null unless the element is read from an operand.
  Value AddressOf(const ir::Element& element) {
    const ir::Element source = body_.indexing.ThroughViews(element);
    if (!mlir::isa<mlir::BlockArgument>(source.value)) return {};
    return b_.Address(body_.emitter.StorageOf(source.value).base,
                      MemoryType(b_, ir::DTypeOf(source.value)),
                      at_.EmitFirst(body_.indexing.Flatten(source)));
  }
  Value StartOf(const Stretch& keys, const ir::Element& element) {
    const Coordinates::Scope scope(at_);
    at_.Bind(key_, keys.first);
    return AddressOf(element);
  }
  Value StartOfItem(Value item) {
    const Coordinates::Scope scope(at_);
    return StartOf(Enter(item), KeyAt(key_, zero_));
  }

  // While one operand's chunk is read, the same part of the one at `ahead` is fetched.
  std::function<void()> Prefetcher(const Stretch& keys, Expr within, Expr width, Value ahead) {
    if (!ahead || depth_ != parts_.columns) return {};
    return [=, this] {
      const Value element =
          b_.Add(b_.Mul(b_.Sub(at_.EmitFirst(key_), keys.first), at_.EmitFirst(width)),
                 at_.EmitFirst(within));
      b_.PrefetchToL2(b_.Address(ahead, MemoryType(b_, ir::DTypeOf(first_.getRhs())), element));
    };
  }

  // Whether some key has a score other than -inf, whatever its product. Null if all must be read.
  Value IsVisible(const Stretch& keys) {
    if (!second_.getSkipsZeros() || !ScoresRiseWithProducts(attention_)) return {};
    const Value any = b_.Constant(std::numeric_limits<double>::quiet_NaN(), b_.F32());
    const Value greatest = at_.Fold(
        groups_.member, 0, groups_.size, 1, b_.Splat(kGreatestScore.Identity(b_)),
        [&](Value so_far) {
          return kGreatestScore.Combine(
              b_, so_far, ScoreBounds(body_, attention_, Product(), any, keys.first, keys.end));
        });
    return b_.AnyLane(b_.Not(b_.Equal(greatest, -std::numeric_limits<double>::infinity())));
  }

  void EmitChunk(const Stretch& keys, Value next_keys) {
    const auto query = [&](int64_t member) {
      return body_.emitter.Use(
          groups_.At(first_.getLhs(), body_.indexing.Constant(member), zero_, step_));
    };
    EmitDirectProduct(body_,
                      {groups_.size, query, KeyAt(key_, step_), Whole(step_, depth_), keys, scores_,
                       b_.Int(kMostKeysInChunk),
                       Prefetcher(keys, step_, depth_, StartOf(keys, ValueAt(key_, zero_)))});
    const Value first_matrix = b_.Mul(group_, groups_.size);
    at_.ForEach(groups_.member, 0, groups_.size, [&] { Weigh(keys, first_matrix); });
    const auto weight = [&](int64_t member) {
      const Value place =
          b_.Address(scores_, b_.F32(),
                     b_.Add(b_.Sub(at_.EmitFirst(key_), keys.first), member * kMostKeysInChunk));
      return at_.has_lanes() ? b_.Load(b_.VectorOf(b_.F32()), place) : b_.Load(b_.F32(), place);
    };
    EmitDirectProduct(
        body_, {groups_.size, weight, ValueAt(key_, column_), keys, Whole(column_, parts_.columns),
                parts_.At(body_, first_matrix, chunk_), at_.Emit(parts_.chunks * parts_.stride),
                Prefetcher(keys, column_, parts_.columns, next_keys)});
  }

  // Turns one member's products into weights.
  void Weigh(const Stretch& keys, Value first_matrix) {
    const Value member = at_.Emit(groups_.member);
    const Value row = b_.Address(scores_, b_.F32(), b_.Mul(member, kMostKeysInChunk));
    const Chunk chunk = {{key_, parts_.keys}, keys.first, keys.end, row, row};
    ForLanes(at_, chunk.keys, keys.first, keys.end, [&] {
      const Value place = b_.Address(row, b_.F32(), b_.Sub(at_.EmitFirst(key_), keys.first));
      at_.Remember(first_, {}, b_.Load(b_.VectorOf(b_.F32()), place));
      b_.Store(b_.Splat(body_.emitter.Compute(attention_.ScoreAt(Product(), body_.indexing))),
               place);
      return Values();
    });
    const OnlineSoftmax softmax(body_, attention_.zeroed);
    Seen seen = softmax.Nothing();
    softmax.Add(chunk, /*is_last=*/b_.Constant(0, b_.IntType(1)), seen);
    const Value part = parts_.At(body_, b_.Add(first_matrix, member), chunk_);
    b_.Store(seen.maximum, parts_.SeenAt(body_, part, 0));
    b_.Store(seen.total, parts_.SeenAt(body_, part, 1));
  }

  Body& body_;
  Builder& b_;
  Coordinates& at_;
  const Attention& attention_;
  mutable ir::MatmulOp first_, second_;
  const Parts& parts_;
  const Groups groups_;
  const Expr zero_, depth_;
  const Expr step_, key_, column_;  // Variables
  const Expr length_;               // Of each chunk but the last
  const Value scores_;
  Value group_, chunk_;
};

// Each chunk counts as one key, whose value is the chunk's average. An item is a matrix.
Work JoinChunks(Body& body, const Attention& attention, const shape::Dims& extents,
                const Parts& parts) {
  Builder& b = body.b;
  RowBlocks rows(body, extents, 1);
  Bands bands(body, attention.second, rows);
  const OnlineSoftmax softmax(body, attention.zeroed);
  const Value weights = body.ReserveScratch(parts.chunks, ir::DType::kF32);
  const Value sums = b.StackArray(b.F32(), kBandWidth);
  const Value chunks = body.at.Emit(parts.chunks);
  const Value has_keys = b.Less(0, body.at.Emit(parts.keys));
  body.at.For(body.begin, body.end, 1, [&](Value matrix) {
    rows.Enter(matrix);
    const auto over_chunks =
        [&](Value start, llvm::function_ref<Value(Value so_far, Value part, Value weight)> add) {
          return b.For(0, chunks, 1, start, [&](Value chunk, ValueRange so_far) {
            const Coordinates::Scope inner(body.at);
            return Values{
                add(so_far[0], parts.At(body, matrix, chunk), b.Address(weights, b.F32(), chunk))};
          })[0];
        };
    const auto seen = [&](Value part, int field) {
      return b.Load(b.F32(), parts.SeenAt(body, part, field));
    };
    const Value maximum =
        over_chunks(softmax.Nothing().maximum, [&](Value so_far, Value part, Value /*weight*/) {
          return kGreatestScore.Combine(b, so_far, seen(part, 0));
        });
    const Value total =
        over_chunks(softmax.Nothing().total, [&](Value so_far, Value part, Value weight) {
          const Value share = softmax.TotalUnder({seen(part, 0), seen(part, 1)}, maximum);
          b.Store(share, weight);
          return b.Add(so_far, share);
        });
    body.at.For(0, body.at.Emit(bands.count()), 1, [&](Value band) {
      bands.Enter(band);
      b.For(bands.first_column, bands.end_column, b.lanes(), [&](Value column) {
        const Value sum = over_chunks(b.Splat(b.Constant(0, b.F32())), [&](Value so_far, Value part,
                                                                           Value weight) {
          const Value average = b.Load(b.VectorOf(b.F32()), b.Address(part, b.F32(), column));
          return b.Fma(average, softmax.Weight(b.Load(b.F32(), weight), total, has_keys), so_far);
        });
        b.Store(sum, b.Address(sums, b.F32(), b.Sub(column, bands.first_column)));
      });
      bands.EmitEpilogue({b.Int(0), b.Int(1)}, sums);
    });
  });
  return {extents[0], parts.chunks * (shape::CeilDiv(parts.columns, b.lanes()) + kAlignment)};
}

}  // namespace

void AddSingleQueries(VersionBuilder& version, const Attention& attention,
                      const shape::Dims& rows) {
  const Parts parts(version, attention, rows[0]);
  version.AddLaunch([&](Body& body) { return Chunks(body, attention, parts).Emit(); });
  version.AddLaunch([&](Body& body) { return JoinChunks(body, attention, rows, parts); });
}

}  // namespace pliant::codegen::cpu
