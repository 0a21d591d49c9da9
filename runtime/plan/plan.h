// A validated program as plain structs. proto/model.proto says what each field means.
//
// Every id in a Plan is in range and of the kind that its use needs. Text is read only for errors
// and profiles.
#ifndef PLIANT_RUNTIME_PLAN_PLAN_H_
#define PLIANT_RUNTIME_PLAN_PLAN_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "ral/device.h"
#include "runtime/model.h"
#include "runtime/plan/expr_table.h"

namespace pliant::proto {
class LibraryCall;
}  // namespace pliant::proto

namespace pliant::runtime {

using BufferId = uint32_t;

struct Weight {
  uint64_t offset = 0;
  uint64_t bytes = 0;
};

// With the numbers of model.proto.
enum class BufferKind : uint8_t { kInput, kOutput, kWeight, kArena, kPool, kHost };

struct PlannedBuffer {
  BufferKind kind = BufferKind::kPool;
  uint32_t index = 0;  // Among the plan's inputs, outputs or weights
  ExprId offset = 0;
  ExprId bytes = 0;
};

// With the numbers of model.proto.
enum class OtherRanks : uint8_t { kInvalid, kListIsTheSame, kListDiffers, kAny };

struct Input {
  std::vector<ExprId> dims;  // Constants and symbols
  BufferId buffer = 0;
  std::optional<uint32_t> default_weight;
  std::vector<int64_t> default_dims;
  OtherRanks other_ranks = OtherRanks::kInvalid;
  std::vector<ExprId> equal_dims;  // One for each dim
};

struct Output {
  std::vector<ExprId> dims;
  BufferId buffer = 0;
  std::optional<uint32_t> carry;  // Among the plan's
};

struct Room {
  ExprId symbol = 0;
  ExprId length = 0;
};

// With the numbers of model.proto.
enum class CarryKind : uint8_t { kReplaces, kExtends, kFills };

struct Carry {
  uint32_t input = 0;
  uint32_t output = 0;
  CarryKind kind = CarryKind::kReplaces;
  std::optional<uint32_t> axis;
  std::optional<Room> room;
  bool may_alias = false;
  bool overwrites = false;
};

struct Positions {
  ExprId count = 0;
  ExprId kept = 0;
};

// A sentence with placeholders, and what it is about.
struct Message {
  std::string origin;
  std::string text;
};

struct DimBounds {
  ExprId symbol = 0;
  int64_t min = 0;
  int64_t max = 0;
};

struct Remedy {
  ExprId when = 0;
  std::string assume;
};

struct Check {
  ExprId condition = 0;
  Message message;
  std::vector<ExprId> values;
  std::optional<DimBounds> bounds;
  std::optional<Remedy> remedy;
};

struct Launch {
  uint32_t function = 0;                              // Unless `library` is set
  std::shared_ptr<const proto::LibraryCall> library;  // runtime/plan/library_call.h reads it.
  std::vector<ExprId> scalars;
  ExprId work = 0;
  ExprId item_cost = 0;
  ExprId scratch_bytes = 0;
  int block_threads = 0;
};

struct Version {
  std::string name;
  ExprId guard = 0;
  ExprId preference = 0;
  ExprId workspace_bytes = 0;
  std::vector<Launch> launches;
};

struct Step;

struct Evaluate {
  ExprId begin = 0;
  ExprId end = 0;
  std::vector<Check> checks;
};

struct JointRows {
  ExprId symbol = 0;
  Evaluate evaluate;
};

struct Joint {
  struct Layout {
    int64_t lines = 0;
    int64_t bytes = 0;
  };
  ExprId sequences = 0;
  ExprId length = 0;
  std::vector<Layout> layouts;  // Parallel to the kernel's buffers
  std::vector<Version> versions;
  std::optional<ExprId> when;
};

struct Kernel {
  std::string name;
  std::string kind;
  std::string subject;            // How an error names it
  std::vector<BufferId> buffers;  // Inputs, then outputs
  std::vector<Version> versions;  // Of the chosen code only. The last is unguarded.
  std::vector<Message> faults;
  ExprId flops = 0;
  ExprId bytes = 0;
  bool on_host = false;  // Although the plan is for another device
  size_t input_count = 0;
  std::optional<Joint> joint;
  std::vector<Version> in_place;
};

struct Allocate {
  BufferId buffer = 0;
  ExprId bytes = 0;
  bool in_place = false;
  std::optional<ExprId> length;
};

struct Release {
  BufferId buffer = 0;
};

struct Copy {
  BufferId from = 0;
  BufferId to = 0;
  ExprId bytes = 0;
  ral::CopyKind kind = ral::CopyKind::kDeviceToDevice;
  std::optional<ExprId> to_offset;
};

struct Append {
  BufferId from = 0;
  BufferId to = 0;
  ExprId bytes = 0;
};

struct Move {
  BufferId from = 0;
  BufferId to = 0;
};

struct Bind {
  BufferId buffer = 0;
  std::vector<ExprId> symbols;
  std::vector<ExprId> limits;
  std::optional<ExprId> offset;
};

struct Assign {
  std::vector<ExprId> symbols;
  std::vector<ExprId> values;
};

struct Branch {
  ExprId condition = 0;
  std::vector<Step> then_steps;
  std::vector<Step> else_steps;
  bool is_shortcut = false;
};

struct Loop {
  ExprId condition = 0;
  std::vector<Step> steps;
};

struct Step {
  std::variant<Evaluate, Kernel, Allocate, Release, Copy, Append, Move, Bind, Assign, Branch, Loop>
      action;
};

struct DeviceSymbols {
  ExprId units = 0;
  ExprId scratch_bytes = 0;
  ExprId has_matmul = 0;
  std::vector<std::pair<std::string, ExprId>> abilities;
};

struct EntropySymbols {
  ExprId seed = 0;
  ExprId call_number = 0;
};

struct Plan {
  Signature signature;
  std::vector<Input> inputs;    // Parallel to the signature's
  std::vector<Output> outputs;  // Likewise
  std::vector<ExprEntry> exprs;
  std::vector<Value> constants;  // The values that a call starts with
  std::vector<Weight> weights;
  std::vector<PlannedBuffer> buffers;
  ExprId arena_bytes = 0;
  Evaluate prologue;        // The first step
  std::vector<Step> steps;  // The others
  // Set for a device with its own memory. Once it is open, their values are among `constants`.
  std::optional<DeviceSymbols> device_symbols;
  std::optional<EntropySymbols> entropy;
  std::string assumed;
  std::vector<Carry> carries;
  std::optional<Positions> positions;
  std::optional<JointRows> joint_rows;
};

}  // namespace pliant::runtime

#endif  // PLIANT_RUNTIME_PLAN_PLAN_H_
