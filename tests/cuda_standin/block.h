// Runs the blocks of a launch, one after another.
//
// All threads that are at the same instruction run it together, as a loop over arrays. Where they
// have diverged, those at the earliest instruction go first, so that they catch up with the rest.
#ifndef PLIANT_TESTS_CUDA_STANDIN_BLOCK_H_
#define PLIANT_TESTS_CUDA_STANDIN_BLOCK_H_

#include <array>
#include <bit>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tests/cuda_standin/memory.h"
#include "tests/cuda_standin/program.h"
#include "tests/cuda_standin/races.h"
#include "tests/cuda_standin/result.h"

namespace pliant::standin {

struct Launch {
  const Kernel* kernel = nullptr;
  std::array<uint32_t, 3> grid = {};
  std::array<uint32_t, 3> threads = {};
  uint64_t shared_bytes = 0;
  std::vector<uint8_t> parameters;
  bool finds_races = true;
};

class Block {
 public:
  Block(Launch& launch, Memory& memory);

  // Stops at the first fault.
  Outcome RunGrid();

  // The rest is for handlers.

  template <typename Cell>
  Cell* Cells(Operand operand) const {
    return reinterpret_cast<Cell*>(registers_ + operand.slot * slot_bytes_);
  }

  uint64_t Read(Operand operand, int thread) const {
    return operand.wide() ? Cells<uint64_t>(operand)[thread] : Cells<uint32_t>(operand)[thread];
  }

  void Write(Operand operand, int thread, uint64_t value) const {
    if (operand.wide()) {
      Cells<uint64_t>(operand)[thread] = value;
    } else {
      Cells<uint32_t>(operand)[thread] = value;
    }
  }

  const Mask& active() const { return active_; }

  template <typename Action>
  void ForActive(Action action) const {
    for (int warp = 0; warp < warps_; ++warp) {
      for (uint32_t bits = active_[warp]; bits != 0; bits &= bits - 1) {
        action(warp * 32 + std::countr_zero(bits));
      }
    }
  }

  // Quicker, for an action in which no thread depends on another.
  template <typename Action>
  [[gnu::always_inline]] void ForActiveAtOnce(Action action) const {
    for (int64_t first = 0, end = warps_ * 32; first < end; first += 32) {
      uint32_t bits = active_[first / 32];
      if (bits == ~0U) {
#pragma clang loop vectorize(assume_safety)
        for (int64_t lane = 0; lane < 32; ++lane) action(first + lane);
      } else {
        for (; bits != 0; bits &= bits - 1) action(first + std::countr_zero(bits));
      }
    }
  }

  enum class Use { kRead, kWrite, kAtomic };

  // Where each active thread finds the `bytes` that the instruction's first operand points to.
  // Null after a fault.
  uint8_t* const* Resolve(const Instruction& instruction, int bytes, Use use);

  // cp.async. The operands of a copy are its destination, the two halves of what it read, and how
  // many bytes it read. The destination holds garbage until the thread waits for the copy's group,
  // and counts as written both when the copy starts and when it ends.
  void StartCopy(const Instruction& copy);
  void CommitCopies();
  // Leaves as many of the latest groups pending as the immediate says.
  void FinishCopies(const Instruction& wait);

 private:
  // Those that one instruction started, by thread.
  struct Copies {
    Mask pending;
    std::vector<uint32_t> offsets;
    std::vector<uint32_t> groups;
    std::vector<std::array<uint64_t, 2>> bytes;
  };
  struct Group {
    uint32_t pc;
    Mask mask;
  };

  void Fill(Operand operand, uint64_t value);
  void RunBlock();
  void RunGroup(Group group);
  void Transfer(uint32_t pc, const Mask& mask);
  Mask Guarded(const Instruction& instruction, const Mask& mask) const;
  void Join(std::vector<Group>& groups, uint32_t pc, const Mask& mask) const;
  void ReleaseWarps();
  void ReleaseBarrier();
  Span SpanOf(Space space, uint64_t address);
  void Fault(const Instruction& instruction, Result result, const std::string& what);

  Launch& launch_;
  const Kernel& kernel_;
  Memory& memory_;
  int threads_;
  int warps_;
  size_t slot_bytes_;
  std::unique_ptr<uint8_t[]> storage_;
  uint8_t* registers_;
  std::vector<uint8_t> shared_;
  std::vector<uint8_t> local_;
  std::optional<RaceDetector> races_;
  uint64_t number_ = 0;
  Mask live_ = {};
  Mask active_ = {};
  std::vector<Group> ready_;    // The earliest is last
  std::vector<Group> waiting_;  // At barriers, and at the instructions of whole warps
  std::vector<Copies> copies_;
  std::vector<uint32_t> committed_groups_;  // Of each thread
  std::array<uint8_t*, kMaxThreads> places_ = {};
  std::array<uint32_t, kMaxThreads> offsets_ = {};
  Outcome outcome_;
};

}  // namespace pliant::standin

#endif  // PLIANT_TESTS_CUDA_STANDIN_BLOCK_H_
