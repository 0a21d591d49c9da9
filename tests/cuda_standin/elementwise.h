// Makes handlers from functions of one thread's values.
#ifndef PLIANT_TESTS_CUDA_STANDIN_ELEMENTWISE_H_
#define PLIANT_TESTS_CUDA_STANDIN_ELEMENTWISE_H_

#include <bit>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "tests/cuda_standin/block.h"
#include "tests/cuda_standin/program.h"

namespace pliant::standin {

template <typename T>
using Cell = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

// Between a value and its cell, in either direction.
template <typename To, typename From>
To Recast(From x) {
  if constexpr (std::is_floating_point_v<To> || std::is_floating_point_v<From>) {
    return std::bit_cast<To>(x);
  } else {
    return static_cast<To>(x);
  }
}

template <typename F, typename R, typename... Arguments>
Handler HandlerFor(R (F::* /*call*/)(Arguments...) const) {
  return [](const Instruction& instruction, Block& block) {
    [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      [&](Cell<R>* result, const Cell<Arguments>*... sources) {
        block.ForActiveAtOnce([=](int64_t thread) {
          result[thread] = Recast<Cell<R>>(F{}(Recast<Arguments>(sources[thread])...));
        });
      }(block.Cells<Cell<R>>(instruction.operands[0]),
        block.Cells<Cell<Arguments>>(instruction.operands[kIndex + 1])...);
    }(std::index_sequence_for<Arguments...>());
  };
}

// Sets the first operand to `function` of the others. The lambda must capture nothing.
template <typename F>
Handler Map(F /*function*/) {
  return HandlerFor(&F::operator());
}

}  // namespace pliant::standin

#endif  // PLIANT_TESTS_CUDA_STANDIN_ELEMENTWISE_H_
