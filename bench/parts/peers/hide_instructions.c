// Hides instructions from the libraries that a process loads later, by editing what CPUID tells
// them. instruction_sets.py builds and loads it. It needs a CPU on which Linux can make CPUID
// fault. That setting is inherited by new threads, and concerns no other process.
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

enum { kFeatureLeaf = 7, kSubleaves = 2, kRegisters = 4 };

static uint32_t hidden[kSubleaves][kRegisters];
static atomic_long answers;

static long AllowCpuid(int allowed) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed); }

static void Answer(int number, siginfo_t* info, void* context) {
  static const uint8_t kCpuid[] = {0x0f, 0xa2};
  static const int kResults[kRegisters] = {REG_RAX, REG_RBX, REG_RCX, REG_RDX};
  greg_t* registers = ((ucontext_t*)context)->uc_mcontext.gregs;
  if (info->si_code != SI_KERNEL || memcmp((void*)registers[REG_RIP], kCpuid, sizeof(kCpuid))) {
    signal(number, SIG_DFL);  // A real fault, which ends the process when it is repeated.
    return;
  }
  const uint32_t leaf = registers[REG_RAX];
  const uint32_t subleaf = registers[REG_RCX];
  uint32_t words[kRegisters];
  AllowCpuid(1);
  __cpuid_count(leaf, subleaf, words[0], words[1], words[2], words[3]);
  AllowCpuid(0);
  for (int i = 0; i < kRegisters; ++i) {
    if (leaf == kFeatureLeaf && subleaf < kSubleaves) words[i] &= ~hidden[subleaf][i];
    registers[kResults[i]] = words[i];
  }
  registers[REG_RIP] += sizeof(kCpuid);
  ++answers;
}

// `bits` has those to clear in EAX to EDX, for subleaves 0 and 1 of leaf 7. Returns 0 or an errno.
int HideInstructions(const uint32_t* bits) {
  memcpy(hidden, bits, sizeof(hidden));
  const struct sigaction action = {.sa_sigaction = Answer, .sa_flags = SA_SIGINFO};
  return sigaction(SIGSEGV, &action, NULL) == 0 && AllowCpuid(0) == 0 ? 0 : errno;
}

// How often CPUID has been answered. Each time costs some microseconds.
long CountAnswers(void) { return answers; }
