// Runs a model's layers through XNNPACK.
//
// Each layer's columns are divided among as many of XNNPACK's operators as there are threads. So
// its weights are packed once, and the threads are Pliant's own.
#ifndef PLIANT_RAL_XNNPACK_LAYERS_H_
#define PLIANT_RAL_XNNPACK_LAYERS_H_

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/functional/function_ref.h"
#include "ral/device.h"

namespace pliant::ral::xnnpack {

// Any number of threads may use it.
class Layers {
 public:
  Layers();
  ~Layers();

  // Runs a kernel's items on the threads, and returns once they are done.
  using Runner = absl::FunctionRef<absl::Status(PliantKernel kernel, const int64_t* scalars,
                                                const Launch& launch)>;

  // A layer's first call packs its weights. It declines with kUnimplemented if the library is
  // missing, if another call is using the layer, or if the data has numbers that XNNPACK would get
  // wrong.
  absl::Status Run(const Layer& layer, const Launch& launch, int threads, Runner run);

 private:
  class Packed;

  std::mutex& mutex_;
  // By the addresses of the weights and the bias, and all else that does not depend on a call's
  // shapes.
  std::map<std::vector<int64_t>, std::unique_ptr<Packed>> packed_;
};

}  // namespace pliant::ral::xnnpack

#endif  // PLIANT_RAL_XNNPACK_LAYERS_H_
