#include "tests/cuda_standin/block.h"

#include <algorithm>
#include <cstring>
#include <sstream>

namespace pliant::standin {
namespace {

constexpr size_t kCacheLine = 64;
constexpr int kCopyBytes = 16;

uint32_t Coordinate(uint64_t number, const std::array<uint32_t, 3>& extents, int axis) {
  for (int i = 0; i < axis; ++i) number /= extents[i];
  return number % extents[axis];
}

Mask Without(Mask mask, const Mask& others) {
  for (size_t warp = 0; warp < mask.size(); ++warp) mask[warp] &= ~others[warp];
  return mask;
}

std::string DescribeAccess(int thread, int bytes, uint64_t address, const Span& span) {
  std::ostringstream text;
  text << "thread " << thread << " uses " << bytes << " bytes at ";
  if (span.base == 0) {
    text << "0x" << std::hex << address << ", in no live allocation";
  } else {
    text << "offset " << static_cast<int64_t>(address - span.base) << " of " << span.size;
  }
  return text.str();
}

}  // namespace

Block::Block(Launch& launch, Memory& memory)
    : launch_(launch),
      kernel_(*launch.kernel),
      memory_(memory),
      threads_(launch.threads[0] * launch.threads[1] * launch.threads[2]),
      warps_((threads_ + 31) / 32),
      // The extra line spreads the slots over the cache's sets.
      slot_bytes_(warps_ * 32 * sizeof(uint32_t) + kCacheLine),
      storage_(std::make_unique_for_overwrite<uint8_t[]>(kernel_.slots * slot_bytes_ + kCacheLine)),
      registers_(storage_.get() + -reinterpret_cast<uintptr_t>(storage_.get()) % kCacheLine) {
  if (launch.finds_races) races_.emplace(launch.shared_bytes, threads_);
  for (const auto& [operand, value] : kernel_.constants) Fill(operand, value);
  for (const auto& [operand, special] : kernel_.specials) {
    const int axis = special % 3;
    if (special - axis == kNtid) Fill(operand, launch.threads[axis]);
    if (special - axis == kNctaid) Fill(operand, launch.grid[axis]);
    if (special - axis != kTid && special != kLaneid) continue;
    for (int t = 0; t < threads_; ++t) {
      Write(operand, t, special == kLaneid ? t % 32 : Coordinate(t, launch.threads, axis));
    }
  }
}

void Block::Fill(Operand operand, uint64_t value) {
  if (operand.wide()) {
    std::fill_n(Cells<uint64_t>(operand), warps_ * 32, value);
  } else {
    std::fill_n(Cells<uint32_t>(operand), warps_ * 32, value);
  }
}

Outcome Block::RunGrid() {
  for (size_t i = 0; i < kernel_.parameters.size(); ++i) {
    const Kernel::Parameter& parameter = kernel_.parameters[i];
    uint64_t value = 0;
    std::memcpy(&value, &launch_.parameters[parameter.offset],
                std::min<size_t>(parameter.bytes, 8));
    if (value % parameter.pointee_alignment != 0) {
      return {kMisalignedAddress, "kernel " + std::string(kernel_.name) + ": parameter " +
                                      std::to_string(i) + " is less aligned than it is declared"};
    }
  }
  const uint64_t blocks = uint64_t{launch_.grid[0]} * launch_.grid[1] * launch_.grid[2];
  // Backwards, since no kernel may rely on the order, and the other is the likelier mistake.
  for (number_ = blocks; outcome_.result == kSuccess && number_-- > 0;) RunBlock();
  return outcome_;
}

void Block::RunBlock() {
  for (const auto& [operand, special] : kernel_.specials) {
    if (special / 3 == kCtaid / 3) Fill(operand, Coordinate(number_, launch_.grid, special % 3));
  }
  shared_.assign(launch_.shared_bytes, kGarbage);
  local_.assign(kernel_.local_bytes * threads_, kGarbage);
  copies_.clear();
  committed_groups_.assign(threads_, 0);
  if (races_) races_->Barrier();
  for (int warp = 0; warp < warps_; ++warp) {
    live_[warp] = ~0U >> std::max(0, 32 * (warp + 1) - threads_);
  }
  Join(ready_, 0, live_);
  while (outcome_.result == kSuccess && !(ready_.empty() && waiting_.empty())) {
    if (ready_.empty()) ReleaseWarps();
    if (ready_.empty()) {
      ReleaseBarrier();
      continue;
    }
    const Group group = ready_.back();
    ready_.pop_back();
    RunGroup(group);
  }
}

void Block::RunGroup(Group group) {
  const uint32_t next_group = ready_.empty() ? ~0U : ready_.back().pc;
  active_ = group.mask;
  for (; group.pc != next_group; ++group.pc) {
    const Instruction& instruction = kernel_.code[group.pc];
    const bool guarded = instruction.guard.bits != 0;
    if (guarded) active_ = Guarded(instruction, group.mask);
    if (instruction.flow != Flow::kNext) {
      if (guarded) Join(ready_, group.pc + 1, Without(group.mask, active_));
      if (active_ != Mask{}) Transfer(group.pc, active_);
      return;
    }
    instruction.run(instruction, *this);
    if (outcome_.result != kSuccess) return;
    if (guarded) active_ = group.mask;
  }
  Join(ready_, group.pc, group.mask);
}

void Block::Transfer(uint32_t pc, const Mask& mask) {
  const Instruction& instruction = kernel_.code[pc];
  switch (instruction.flow) {
    case Flow::kBranch:
      return Join(ready_, kernel_.targets[instruction.immediate][0], mask);
    case Flow::kIndexedBranch:
      return ForActive([&](int thread) {
        const std::vector<uint32_t>& targets = kernel_.targets[instruction.immediate];
        const uint64_t index = Read(instruction.operands[0], thread);
        if (index >= targets.size())
          return Fault(instruction, kIllegalInstruction, "no such target");
        Mask one = {};
        one[thread / 32] = 1U << thread % 32;
        Join(ready_, targets[index], one);
      });
    case Flow::kBarrier:
    case Flow::kShuffle:
    case Flow::kWholeWarp:
      return Join(waiting_, pc, mask);
    case Flow::kExit:
      live_ = Without(live_, mask);
      return;
    default:
      return Fault(instruction, kLaunchFailed, "trap");
  }
}

Mask Block::Guarded(const Instruction& instruction, const Mask& mask) const {
  Mask result = {};
  const uint32_t* cells = Cells<uint32_t>(instruction.guard);
  for (int warp = 0; warp < warps_; ++warp, cells += 32) {
    if (mask[warp] == 0) continue;
    uint32_t bits = 0;
#pragma clang loop vectorize(enable)
    for (uint32_t lane = 0; lane < 32; ++lane) bits |= (cells[lane] & 1) << lane;
    result[warp] = mask[warp] & (instruction.negated ? ~bits : bits);
  }
  return result;
}

void Block::Join(std::vector<Group>& groups, uint32_t pc, const Mask& mask) const {
  if (mask == Mask{}) return;
  const auto place = std::ranges::find_if(groups, [&](const Group& g) { return g.pc <= pc; });
  if (place == groups.end() || place->pc != pc) {
    groups.insert(place, {pc, mask});
    return;
  }
  for (int warp = 0; warp < warps_; ++warp) place->mask[warp] |= mask[warp];
}

void Block::ReleaseWarps() {
  for (Group& group : waiting_) {
    const Instruction& instruction = kernel_.code[group.pc];
    if (instruction.flow == Flow::kBarrier) continue;
    active_ = group.mask;
    // A shuffle does without the threads that have exited. The others then wait for ever.
    Mask members = {};
    if (instruction.flow == Flow::kWholeWarp) {
      members.fill(~0U);
    } else {
      const uint32_t* named = Cells<uint32_t>(instruction.operands[0]);
      ForActive([&](int thread) {
        members[thread / 32] |= named[thread] & live_[thread / 32];
        if ((named[thread] >> thread % 32 & 1) == 0) {
          Fault(instruction, kIllegalInstruction, "a thread is not in its own member mask");
        }
      });
    }
    for (int warp = 0; warp < warps_; ++warp) {
      if ((members[warp] & ~active_[warp]) != 0) active_[warp] = 0;
    }
    instruction.run(instruction, *this);
    group.mask = Without(group.mask, active_);
    Join(ready_, group.pc + 1, active_);
  }
  std::erase_if(waiting_, [](const Group& group) { return group.mask == Mask{}; });
}

void Block::ReleaseBarrier() {
  const Group& group = waiting_.back();
  if (waiting_.size() > 1 || kernel_.code[group.pc].flow != Flow::kBarrier) {
    return Fault(kernel_.code[group.pc], kLaunchFailed, "not all live threads reach this");
  }
  if (races_) races_->Barrier();
  Join(ready_, group.pc + 1, group.mask);
  waiting_.clear();
}

Span Block::SpanOf(Space space, uint64_t address) {
  uint64_t base = kFirstAddress;
  if (space == Space::kGeneric) {
    const uint64_t window = address >> 32 << 32;
    base += window;
    if (window == kSharedWindow) space = Space::kShared;
    if (window == kLocalWindow) space = Space::kLocal;
  }
  switch (space) {
    case Space::kShared:
      return {base, shared_.size(), shared_.data()};
    case Space::kLocal:
      return {base, kernel_.local_bytes, local_.data(), kernel_.local_bytes};
    case Space::kParameter:
      return {base, launch_.parameters.size(), launch_.parameters.data()};
    default:
      return memory_.Find(address);
  }
}

uint8_t* const* Block::Resolve(const Instruction& instruction, int bytes, Use use) {
  const auto warp = std::ranges::find_if(active_, [](uint32_t bits) { return bits != 0; });
  if (warp == active_.end()) return places_.data();
  const uint64_t* addresses = Cells<uint64_t>(instruction.operands[0]);
  const int first = (warp - active_.begin()) * 32 + std::countr_zero(*warp);
  const Span span = SpanOf(instruction.space, addresses[first] + instruction.immediate);

  // Nearly always, all threads stay in one span. An offset outside it sets the top bit.
  const uint64_t shift = instruction.immediate - span.base;
  const uint64_t last = span.size - bytes;
  uint64_t all_offsets = 0;
  uint64_t all_margins = 0;
  uint8_t** places = places_.data();
  uint32_t* offsets = offsets_.data();
  ForActiveAtOnce([&](int64_t thread) {
    const uint64_t offset = addresses[thread] + shift;
    all_offsets |= offset;
    all_margins |= last - offset;
    offsets[thread] = offset;
    places[thread] = span.data + offset;
  });
  if (span.thread_stride != 0) ForActive([&](int t) { places[t] += t * span.thread_stride; });

  const auto is_shared = [&](const Span& own) { return own.data == shared_.data(); };
  Mask in_shared = is_shared(span) ? active_ : Mask{};
  if ((all_offsets | all_margins) >> 63 != 0 || all_offsets % bytes != 0) {
    in_shared = {};
    ForActive([&](int thread) {
      const uint64_t address = addresses[thread] + instruction.immediate;
      const Span own = SpanOf(instruction.space, address);
      if (!own.Holds(address, bytes)) {
        return Fault(instruction, kIllegalAddress,
                     "out of bounds: " + DescribeAccess(thread, bytes, address, own));
      }
      if (address % bytes != 0) {
        return Fault(instruction, kMisalignedAddress,
                     "misaligned: " + DescribeAccess(thread, bytes, address, own));
      }
      offsets[thread] = address - own.base;
      places[thread] = own.data + (address - own.base) + thread * own.thread_stride;
      if (is_shared(own)) in_shared[thread / 32] |= 1U << thread % 32;
    });
    if (outcome_.result != kSuccess) return nullptr;
  }
  if (races_ && use != Use::kAtomic && in_shared != Mask{}) {
    const std::string race = races_->Access(in_shared, offsets, bytes, use == Use::kWrite);
    if (!race.empty()) Fault(instruction, kLaunchFailed, race);
  }
  return places;
}

void Block::StartCopy(const Instruction& copy) {
  uint8_t* const* places = Resolve(copy, kCopyBytes, Use::kWrite);
  if (places == nullptr) return;
  Copies& started = copies_.emplace_back(
      Copies{active_, {offsets_.begin(), offsets_.begin() + threads_}, committed_groups_});
  started.bytes.resize(threads_);
  ForActive([&](int thread) {
    const uint64_t size = Read(copy.operands[3], thread);
    if (size == kCopyBytes) {
      started.bytes[thread] = {Read(copy.operands[1], thread), Read(copy.operands[2], thread)};
    } else if (size != 0) {
      Fault(copy, kIllegalInstruction, "the stand-in copies 16 bytes or none");
    }
    std::memset(places[thread], kGarbage, kCopyBytes);
  });
}

void Block::CommitCopies() {
  ForActive([&](int thread) { ++committed_groups_[thread]; });
}

void Block::FinishCopies(const Instruction& wait) {
  for (Copies& copies : copies_) {
    Mask done = {};
    ForActive([&](int thread) {
      const uint32_t bit = copies.pending[thread / 32] & 1U << thread % 32;
      if (bit == 0 || copies.groups[thread] + wait.immediate >= committed_groups_[thread]) return;
      done[thread / 32] |= bit;
      std::memcpy(&shared_[copies.offsets[thread]], &copies.bytes[thread], kCopyBytes);
    });
    copies.pending = Without(copies.pending, done);
    if (!races_ || done == Mask{}) continue;
    const std::string race =
        races_->Access(done, copies.offsets.data(), kCopyBytes, /*writes=*/true);
    if (!race.empty()) Fault(wait, kLaunchFailed, race);
  }
  std::erase_if(copies_, [](const Copies& copies) { return copies.pending == Mask{}; });
}

void Block::Fault(const Instruction& instruction, Result result, const std::string& what) {
  if (outcome_.result != kSuccess) return;
  outcome_ = {result, "kernel " + std::string(kernel_.name) + ", block " + std::to_string(number_) +
                          ", at `" + std::string(instruction.text) + "`: " + what};
}

}  // namespace pliant::standin
