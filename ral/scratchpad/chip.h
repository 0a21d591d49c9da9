// The sizes of a scratchpad accelerator, which exists only as a simulator.
//
//                  ── load ──►           ── feed ──►  A, B ──► array
//    device memory              unified                          │
//                  ◄─ store ──  buffer   ◄─ drain ──  C ◄────────┘
//                                  ▲                  │
//                                  └─► vector unit ◄──┘
#ifndef PLIANT_RAL_SCRATCHPAD_CHIP_H_
#define PLIANT_RAL_SCRATCHPAD_CHIP_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace pliant::ral::scratchpad {

struct Chip {
  // Each setting is the name of a field and a size, as in "unified=1536K". The others keep their
  // defaults. A compiled model lists all of them as the features of its code.
  static absl::StatusOr<Chip> From(absl::Span<const std::string> settings);
  std::vector<std::string> Settings() const;

  // In bytes
  int64_t memory = int64_t{8} << 30;
  int64_t unified = 24 << 20;
  int64_t a = 256 << 10;
  int64_t b = 256 << 10;
  int64_t c = 256 << 10;
  int64_t array = 128;    // Its side
  int64_t vector = 1024;  // Operations on 32 bits in a cycle
  // Bytes in a cycle, which loads and stores share, and likewise feeds and drains
  int64_t memory_dma = 512;
  int64_t array_dma = 1024;
};

}  // namespace pliant::ral::scratchpad

#endif  // PLIANT_RAL_SCRATCHPAD_CHIP_H_
