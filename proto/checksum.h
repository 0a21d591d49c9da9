// The checksum of a .pliant file's program and of its weights.
#ifndef PLIANT_PROTO_CHECKSUM_H_
#define PLIANT_PROTO_CHECKSUM_H_

#include <cstddef>
#include <cstdint>

#include "absl/strings/string_view.h"

namespace pliant::proto {

inline constexpr size_t kChecksumPieceBytes = size_t{4} << 20;

// The XXH3-64 of the little-endian XXH3-64s of each piece, of which the last may be short. Pieces
// let `threads` threads share the work, and the result does not depend on their number.
uint64_t Checksum(absl::string_view bytes, int threads = 1);

}  // namespace pliant::proto

#endif  // PLIANT_PROTO_CHECKSUM_H_
