// What the simulated units compute, on elements that lie one after another in the host's memory.
#ifndef PLIANT_RAL_SCRATCHPAD_ARITHMETIC_H_
#define PLIANT_RAL_SCRATCHPAD_ARITHMETIC_H_

#include <cstddef>
#include <cstdint>

#include "ral/scratchpad/instructions.h"

namespace pliant::ral::scratchpad {

// Computes `count` results from up to three operands. The result may be one of them.
using Lanes = void (*)(std::byte* result, const std::byte* const* operands, int64_t count);

// Null if the arithmetic opcode does not take `type`. Only a conversion reads `result`.
Lanes FindLanes(Opcode opcode, Type type, Type result);

// c += a x b, for dense row-major matrices. `type` is that of c.
void AddProduct(Type type, std::byte* c, const std::byte* a, const std::byte* b, int64_t rows,
                int64_t columns, int64_t depth);

}  // namespace pliant::ral::scratchpad

#endif  // PLIANT_RAL_SCRATCHPAD_ARITHMETIC_H_
