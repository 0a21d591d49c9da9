#include "proto/checksum.h"

#include <string>

#include "gtest/gtest.h"

namespace pliant::proto {
namespace {

TEST(ChecksumTest, OfNothingIsTheHashOfNothing) { EXPECT_EQ(Checksum(""), 0x2d06800538d394c2U); }

TEST(ChecksumTest, CoversEveryPieceWithAnyNumberOfThreads) {
  std::string bytes(2 * kChecksumPieceBytes + 1, 'x');
  const uint64_t sound = Checksum(bytes);
  for (int threads : {0, 2, 3, 100}) EXPECT_EQ(Checksum(bytes, threads), sound);
  for (size_t at : {size_t{0}, kChecksumPieceBytes - 1, kChecksumPieceBytes, bytes.size() - 1}) {
    bytes[at] = 'y';
    EXPECT_NE(Checksum(bytes, 2), sound) << at;
    bytes[at] = 'x';
  }
}

TEST(ChecksumTest, DependsOnTheOrderOfPieces) {
  const std::string a(kChecksumPieceBytes, 'a');
  const std::string b(kChecksumPieceBytes, 'b');
  EXPECT_NE(Checksum(a + b), Checksum(b + a));
}

}  // namespace
}  // namespace pliant::proto
