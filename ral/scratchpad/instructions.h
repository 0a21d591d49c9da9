// The flat instructions of a scratchpad accelerator.
//
// The scalar unit runs the program, an instruction a cycle. It only issues those that work on
// tiles, each to one of six queues. A queue works in order, and the queues run at once. So each use
// of memory that another queue has used, where either writes, needs a `signal` and a `wait`
// between.
//
// An operand is a register of 64 bits, a number, or a tile: SPACE[ADDRESS ROW_STRIDE
// COLUMN_STRIDE], in bytes. The spaces are `ub`, `a`, `b`, `c`, and `m0`, `m1`, ... for the
// launch's buffers in device memory. A register that stands for a tile gives every element. `work`
// holds the launch's items, s0, s1, ... its scalars, and r0, r1, ... start as 0.
//
//   OP.TYPE to, x, ...                      On the scalar unit. OP is an arithmetic one of Opcode.
//   OP.TYPE rows, columns, to, x, ...       On the vector unit. `convert.FROM.TO` has two types.
//   iota.i64 rows, columns, to, first, row_step, column_step
//   fold_OP.TYPE rows, columns, to, x       Combines each row of x into its first element of `to`.
//   report.i64 rows, columns, mask, x, n    Sets field n of the launch's fault, if it is not set,
//                                           to the first element that the mask has.
//   dma.TYPE rows, columns, to, from [, mask [, offsets [, offsets]]]
//                                           The i64 offsets move each element's address in device
//                                           memory. An element that is masked off loads as 0.
//   gather.TYPE, scatter.TYPE               The same within the chip, on the vector unit. The
//                                           offsets are for `from` and for `to`.
//   matmul.TYPE rows, columns, c, a, b, depth, adds
//                                           c = a x b, plus c if `adds`. TYPE is f32, or i32 for
//                                           u8 x i8.
//   signal.QUEUE event                      The event follows that queue's work so far.
//   wait.QUEUE.OTHER event                  QUEUE's later work follows OTHER's latest such signal.
//   jump LABEL;  jump_unless x, LABEL
//
// A comparison gives a byte of 0 or 1, which is what `select`, masks and jumps take. Nothing traps:
// an integer quotient by 0 is 0, and a conversion saturates. `min` and `max` keep NaN.
#ifndef PLIANT_RAL_SCRATCHPAD_INSTRUCTIONS_H_
#define PLIANT_RAL_SCRATCHPAD_INSTRUCTIONS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace pliant::ral::scratchpad {

inline constexpr const char* kArchitecture = "scratchpad";
inline constexpr uint32_t kAbiVersion = 1;
inline constexpr int64_t kEvents = 4096;  // For each queue
// The simulator orders accesses to blocks of these sizes, so two queues' buffers must not share
// one.
inline constexpr int64_t kBlockBytes = 256;
inline constexpr int64_t kDeviceBlockBytes = 64;

enum class Space { kRegister, kDevice, kUnified, kA, kB, kC };
// Of the four on the chip, as tiles spell them
inline constexpr absl::string_view kSpaceNames[] = {"ub", "a", "b", "c"};
enum class Queue { kLoad, kStore, kFeed, kDrain, kArray, kVector };
inline constexpr int kQueues = 6;
inline constexpr const char* kQueueNames[kQueues] = {"load",  "store", "feed",
                                                     "drain", "array", "vector"};

enum class Type { kU8, kI8, kU16, kI16, kU32, kI32, kU64, kI64, kF16, kF32, kF64 };
int64_t BytesOf(Type type);

enum class Opcode {
  // Arithmetic
  kMove,
  kConvert,
  kNeg,
  kAbs,
  kSqrt,
  kFloor,
  kCeil,
  kRound,
  kAdd,
  kSub,
  kMul,
  kDiv,
  kRem,
  kMin,
  kMax,
  kAnd,
  kOr,
  kXor,
  kShl,
  kShr,
  kEq,
  kNe,
  kLt,
  kLe,
  kSelect,
  kFma,
  // The rest
  kIota,
  kFold,
  kReport,
  kDma,
  kGather,
  kScatter,
  kMatmul,
  kSignal,
  kWait,
  kJump,
  kJumpUnless,
};

// Its numbers are positions among the function's registers, which hold the program's numbers too.
struct Operand {
  Space space = Space::kRegister;
  uint32_t value = 0;  // Or a tile's address
  uint32_t row_stride = 0, column_stride = 0;
  uint32_t buffer = 0;  // Not a register: the position of a buffer in device memory
};

struct Instruction {
  Opcode opcode = Opcode::kMove;
  Opcode folded = Opcode::kAdd;
  Type type = Type::kI64;
  Type result = Type::kI64;
  // Absent for the scalar unit. For a wait, `queue` waits for `other`.
  std::optional<Queue> queue;
  Queue other = Queue::kLoad;
  std::vector<Operand> operands;
  int line = 0;
};

// Makes an instruction, with its queue. Fails if the chip has none such: for example a DMA whose
// route does not exist, or arithmetic on device memory.
absl::StatusOr<Instruction> Decode(absl::string_view mnemonic, std::vector<Operand> operands);

// Such as "the unified buffer".
const char* NameOf(Space space);

}  // namespace pliant::ral::scratchpad

#endif  // PLIANT_RAL_SCRATCHPAD_INSTRUCTIONS_H_
