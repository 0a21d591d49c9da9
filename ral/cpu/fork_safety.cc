#include "ral/cpu/fork_safety.h"

#include <pthread.h>

#include <array>
#include <atomic>

namespace pliant::ral::cpu {
namespace {

struct alignas(128) PaddedMutex {
  std::mutex mutex;
};

constinit std::array<PaddedMutex, 32> mutexes;
constinit std::atomic<uint32_t> next_mutex = 0;
constinit std::atomic<uint64_t> fork_count = 0;

void LockAll() {
  for (PaddedMutex& padded : mutexes) padded.mutex.lock();
}

void UnlockAll() {
  for (PaddedMutex& padded : mutexes) padded.mutex.unlock();
}

void EnterChild() {
  ++fork_count;
  UnlockAll();
}

[[maybe_unused]] const int kHandlersInstalled = pthread_atfork(LockAll, UnlockAll, EnterChild);

}  // namespace

std::mutex& PickForkSafeMutex() { return mutexes[next_mutex++ % mutexes.size()].mutex; }

uint64_t ForkCount() { return fork_count.load(std::memory_order_relaxed); }

}  // namespace pliant::ral::cpu
