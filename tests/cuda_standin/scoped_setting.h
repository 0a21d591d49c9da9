// Changes one of the settings in control.h for a while, in a program that links the stand-in.
#ifndef PLIANT_TESTS_CUDA_STANDIN_SCOPED_SETTING_H_
#define PLIANT_TESTS_CUDA_STANDIN_SCOPED_SETTING_H_

#include <cstdint>

#include "tests/cuda_standin/control.h"

namespace pliant::standin {

class ScopedSetting {
 public:
  ScopedSetting(const char* name, int64_t value) : name_(name), before_(cudaStandinGet(name)) {
    cudaStandinSet(name, value);
  }
  ScopedSetting(const ScopedSetting&) = delete;
  ScopedSetting& operator=(const ScopedSetting&) = delete;
  ~ScopedSetting() { cudaStandinSet(name_, before_); }

 private:
  const char* name_;
  int64_t before_;
};

}  // namespace pliant::standin

#endif  // PLIANT_TESTS_CUDA_STANDIN_SCOPED_SETTING_H_
