// What a stream runs, and how a stand-in library submits some.
#ifndef PLIANT_TESTS_CUDA_STANDIN_WORK_H_
#define PLIANT_TESTS_CUDA_STANDIN_WORK_H_

#include <functional>

#include "tests/cuda_standin/driver.h"
#include "tests/cuda_standin/memory.h"
#include "tests/cuda_standin/result.h"

namespace pliant::standin {

// Runs with the driver locked, so it must not call the driver.
using Work = std::function<Outcome(Memory&)>;

extern "C" {

// Fails as a launch does if there is no usable current context, or the stream is not in it.
Result cudaStandinSubmit(Stream* stream, const Work* work);

// Sets what cudaStandinReason returns.
void cudaStandinExplain(const char* reason);
}

}  // namespace pliant::standin

#endif  // PLIANT_TESTS_CUDA_STANDIN_WORK_H_
