#include "proto/checksum.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <vector>

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/xxhash.h"

namespace pliant::proto {
namespace {

static_assert(std::endian::native == std::endian::little);

// More would only wait for memory.
constexpr size_t kMostThreads = 16;

uint64_t Hash(const void* data, size_t size) {
  return llvm::xxh3_64bits(llvm::ArrayRef(static_cast<const uint8_t*>(data), size));
}

struct Pieces {
  absl::string_view bytes;
  std::vector<uint64_t> hashes;
  std::atomic<size_t> next = 0;
};

void* HashPieces(void* argument) {
  Pieces& pieces = *static_cast<Pieces*>(argument);
  for (size_t i = pieces.next++; i < pieces.hashes.size(); i = pieces.next++) {
    const absl::string_view piece =
        pieces.bytes.substr(i * kChecksumPieceBytes, kChecksumPieceBytes);
    pieces.hashes[i] = Hash(piece.data(), piece.size());
  }
  return nullptr;
}

}  // namespace

uint64_t Checksum(absl::string_view bytes, int threads) {
  const size_t count = (bytes.size() + kChecksumPieceBytes - 1) / kChecksumPieceBytes;
  Pieces pieces = {bytes, std::vector<uint64_t>(count)};
  const size_t wanted = std::min({static_cast<size_t>(std::max(threads, 1)), count, kMostThreads});
  // If the system has no thread to give, the others take its share.
  std::vector<pthread_t> helpers;
  for (size_t i = 1; i < wanted; ++i) {
    pthread_t helper = {};
    if (pthread_create(&helper, nullptr, HashPieces, &pieces) == 0) helpers.push_back(helper);
  }
  HashPieces(&pieces);
  for (const pthread_t helper : helpers) pthread_join(helper, nullptr);
  return Hash(pieces.hashes.data(), count * sizeof(uint64_t));
}

}  // namespace pliant::proto
