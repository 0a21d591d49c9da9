// The CPU's library call ArgSort.
#include <algorithm>
#include <limits>
#include <type_traits>

#include "ral/cpu/library.h"

namespace pliant::ral::cpu {
namespace {

// Each kind of key gives its rank: a signed integer that orders as the key does.
template <typename T>
struct IntegerKeys {
  using Stored = T;
  using Rank = std::conditional_t<sizeof(T) == 8, int64_t, int32_t>;
  static Rank RankOf(T key) {
    constexpr bool kFillsRank = std::is_unsigned_v<T> && sizeof(T) == sizeof(Rank);
    return static_cast<Rank>(key) ^ (kFillsRank ? std::numeric_limits<Rank>::min() : 0);
  }
};

struct BoolKeys : IntegerKeys<uint8_t> {
  static Rank RankOf(uint8_t key) { return key != 0 ? 1 : 0; }
};

// The two zeros are equal, and so are all NaNs.
template <typename Bits, Bits kInfinity>
struct FloatKeys : IntegerKeys<Bits> {
  using typename IntegerKeys<Bits>::Rank;
  static Rank RankOf(Bits key) {
    const Rank magnitude = key & std::numeric_limits<Bits>::max();
    if (magnitude > kInfinity) return std::numeric_limits<Rank>::max();
    return key < 0 ? -magnitude : magnitude;
  }
};

// One line of keys. It is sorted as entries of 8 bytes, which are the positions. If `kPacked`, an
// entry also has its key's rank in its high half, and so compares without reading memory.
template <typename Keys, bool kPacked>
struct Line {
  using Rank = Keys::Rank;

  Rank RankAt(int64_t position) const { return Keys::RankOf(keys[position * stride]) ^ flip; }
  int64_t EntryAt(int64_t position) const {
    return kPacked ? int64_t{RankAt(position)} << 32 | position : position;
  }
  static int64_t PositionOf(int64_t entry) { return kPacked ? entry & UINT32_MAX : entry; }
  bool operator()(int64_t a, int64_t b) const {
    return kPacked || RankAt(a) == RankAt(b) ? a < b : RankAt(a) < RankAt(b);
  }

  // Leaves the first `count` entries, in order, at the start of `entries`.
  //
  // Whenever the candidates fill their room, the worst of the best `count` sets a bar that later
  // keys must beat. Few then do, so whole blocks are passed over in vector instructions.
  void Select(int64_t count, int64_t* entries) const {
    constexpr int64_t kBlock = 32;
    const int64_t room = std::min(length, 2 * count);
    int64_t held = 0;
    for (; held < room; ++held) entries[held] = EntryAt(held);
    Rank bar = 0;
    for (int64_t first = room; first < length; first += kBlock) {
      if (held >= room) {
        std::nth_element(entries, entries + count - 1, entries + held, *this);
        bar = RankAt(PositionOf(entries[count - 1]));
        held = count;
      }
      const int64_t end = std::min(first + kBlock, length);
      if (stride == 1 && end == first + kBlock) {
        Rank beaten = 0;
        for (int64_t i = 0; i < kBlock; ++i)
          beaten |= (Keys::RankOf(keys[first + i]) ^ flip) < bar ? 1 : 0;
        if (beaten == 0) continue;
      }
      for (int64_t position = first; position < end; ++position) {
        entries[held] = EntryAt(position);
        held += RankAt(position) < bar ? 1 : 0;
      }
    }
    if (held > count) std::nth_element(entries, entries + count, entries + held, *this);
    std::sort(entries, entries + count, *this);
  }

  const Keys::Stored* keys;
  int64_t length;
  int64_t stride;
  Rank flip;
};

template <typename Keys, bool kPacked>
int32_t Sort(void* const* buffers, const int64_t* scalars, int64_t begin, int64_t end,
             void* scratch, PliantFault* /*fault*/) {
  const auto [dtype, length, inner, count, descending] = FromScalars<ArgSort>(scalars);
  auto* entries = static_cast<int64_t*>(scratch);
  for (int64_t item = begin; item < end && count > 0; ++item) {
    const auto first = [&](int64_t size) { return item / inner * size * inner + item % inner; };
    const Line<Keys, kPacked> line = {static_cast<const Keys::Stored*>(buffers[0]) + first(length),
                                      length, inner, descending ? -1 : 0};
    line.Select(count, entries);
    int64_t* positions = static_cast<int64_t*>(buffers[1]) + first(count);
    for (int64_t i = 0; i < count; ++i) positions[i * inner] = line.PositionOf(entries[i]);
  }
  return 0;
}

template <typename Keys>
PliantKernel SortFor(int64_t length) {
  if constexpr (sizeof(typename Keys::Rank) == 4) {
    if (length <= UINT32_MAX) return Sort<Keys, true>;
  }
  return Sort<Keys, false>;
}

}  // namespace

PliantKernel FindSort(int64_t onnx_type, int64_t length) {
  struct Entry {
    int64_t onnx_type;
    PliantKernel (*find)(int64_t length);
  };
  static constexpr Entry kSorts[] = {
      {1, SortFor<FloatKeys<int32_t, 0x7f800000>>},
      {2, SortFor<IntegerKeys<uint8_t>>},
      {3, SortFor<IntegerKeys<int8_t>>},
      {4, SortFor<IntegerKeys<uint16_t>>},
      {5, SortFor<IntegerKeys<int16_t>>},
      {6, SortFor<IntegerKeys<int32_t>>},
      {7, SortFor<IntegerKeys<int64_t>>},
      {9, SortFor<BoolKeys>},
      {10, SortFor<FloatKeys<int16_t, 0x7c00>>},
      {11, SortFor<FloatKeys<int64_t, 0x7ff0000000000000>>},
      {12, SortFor<IntegerKeys<uint32_t>>},
      {13, SortFor<IntegerKeys<uint64_t>>},
      {16, SortFor<FloatKeys<int16_t, 0x7f80>>},
  };
  for (const Entry& entry : kSorts) {
    if (entry.onnx_type == onnx_type) return entry.find(length);
  }
  return nullptr;
}

}  // namespace pliant::ral::cpu
