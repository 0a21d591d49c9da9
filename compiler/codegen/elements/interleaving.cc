#include "compiler/codegen/elements/interleaving.h"

#include <algorithm>
#include <cstdlib>

namespace pliant::codegen {
namespace {

using Picks = llvm::SmallVector<int64_t>;

// A shuffle of any number of vectors.
Value Pick(Builder& b, mlir::ValueRange vectors, const Picks& picks) {
  const int64_t lanes = b.lanes();
  Picks first;
  for (int64_t pick : picks) first.push_back(pick % lanes);
  Value result = b.Shuffle(vectors[0], vectors[0], first);
  for (int64_t v = 1; v < std::ssize(vectors); ++v) {
    Picks next;
    for (int64_t lane = 0; lane < lanes; ++lane)
      next.push_back(picks[lane] / lanes == v ? lanes + picks[lane] % lanes : lane);
    result = b.Shuffle(result, vectors[v], next);
  }
  return result;
}

}  // namespace

Value LoadStrided(Builder& b, mlir::Type element, Value first, int64_t stride, Value mask) {
  const int64_t lanes = b.lanes();
  const int64_t lowest = std::min<int64_t>(stride * (lanes - 1), 0);
  const int64_t span = std::abs(stride) * (lanes - 1) + 1;
  Values vectors;
  Picks picks(lanes);
  for (int64_t covered = 0; covered < span; covered += lanes) {
    // The last vector ends where the elements do.
    const int64_t start = lowest + std::min(covered, span - lanes);
    Picks owners(lanes, lanes);
    for (int64_t lane = 0; lane < lanes; ++lane) {
      const int64_t place = lane * stride - start;
      if (place < 0 || place >= lanes) continue;
      picks[lane] = covered + place;
      owners[place] = lane;
    }
    const Value active =
        mask ? b.Shuffle(mask, b.Splat(b.Constant(0, b.IntType(1))), owners) : mask;
    vectors.push_back(b.Load(b.VectorOf(element), b.Address(first, element, start), active));
  }
  return Pick(b, vectors, picks);
}

void StoreInterleaved(Builder& b, mlir::ValueRange vectors, Value first, Value mask) {
  const int64_t lanes = b.lanes();
  const int64_t count = std::ssize(vectors);
  for (int64_t start = 0; start < count * lanes; start += lanes) {
    Picks picks;
    Picks owners;
    for (int64_t place = start; place < start + lanes; ++place) {
      owners.push_back(place / count);
      picks.push_back(place % count * lanes + place / count);
    }
    b.Store(Pick(b, vectors, picks), b.Address(first, ElementTypeOf(vectors[0]), start),
            mask ? b.Shuffle(mask, mask, owners) : mask);
  }
}

}  // namespace pliant::codegen
