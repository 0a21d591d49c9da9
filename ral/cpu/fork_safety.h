// What keeps the runtime usable in the child of a fork, where all other threads have vanished.
#ifndef PLIANT_RAL_CPU_FORK_SAFETY_H_
#define PLIANT_RAL_CPU_FORK_SAFETY_H_

#include <cstdint>
#include <mutex>

namespace pliant::ral::cpu {

// A mutex that a fork waits for, so that the child finds it free and what it guards whole. It is
// one of a few that the whole process shares: hold it briefly, and never two at once.
std::mutex& PickForkSafeMutex();

// Is greater in a child than it was in the parent.
uint64_t ForkCount();

}  // namespace pliant::ral::cpu

#endif  // PLIANT_RAL_CPU_FORK_SAFETY_H_
