// Keeps a host's floating-point settings, such as flushing denormals to zero, away from kernels.
// They belong to a thread, so a result would otherwise depend on which thread computed it.
#ifndef PLIANT_RAL_CPU_FLOAT_MODE_H_
#define PLIANT_RAL_CPU_FLOAT_MODE_H_

#include <cstdint>

namespace pliant::ral::cpu {

// While it lives, this thread rounds to nearest, keeps denormals and traps on nothing. It costs a
// few cycles if that was so already.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    if (Differs()) Write(kDefault);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() {
    if (Differs()) Write(host_);
  }

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kDefault = 0x1F80;
  static constexpr uint64_t kStatusBits = 0x3F;
  static uint64_t Read() { return __builtin_ia32_stmxcsr(); }
  static void Write(uint64_t mode) { __builtin_ia32_ldmxcsr(mode); }
#else
  static constexpr uint64_t kDefault = 0;
  static constexpr uint64_t kStatusBits = 0;
  static uint64_t Read() { return __builtin_arm_rsr64("fpcr"); }
  static void Write(uint64_t mode) { __builtin_arm_wsr64("fpcr", mode); }
#endif

  bool Differs() const { return (host_ & ~kStatusBits) != kDefault; }

  const uint64_t host_ = Read();
};

}  // namespace pliant::ral::cpu

#endif  // PLIANT_RAL_CPU_FLOAT_MODE_H_
