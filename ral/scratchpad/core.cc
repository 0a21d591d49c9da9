// The scalar unit, and the checks of every access. units.cc has the instructions on tiles.
#include "ral/scratchpad/core.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "absl/strings/str_cat.h"
#include "ral/cpu/float_mode.h"
#include "ral/scratchpad/arithmetic.h"
#include "shape_analysis/status.h"

namespace pliant::ral::scratchpad {

absl::StatusOr<std::unique_ptr<Core>> Core::Create(const Chip& chip) {
  auto core = std::make_unique<Core>(chip);
  // calloc takes the host's memory only as it is used.
  const auto zeros = [&](size_t count, size_t size) {
    return core->storage_.emplace_back(std::calloc(count, size), std::free).get();
  };
  for (const auto& [space, bytes] : {std::pair<Space, size_t>(Space::kUnified, chip.unified),
                                     {Space::kA, chip.a},
                                     {Space::kB, chip.b},
                                     {Space::kC, chip.c}}) {
    const size_t count = bytes / kBlockBytes + 1;
    auto* memory = static_cast<std::byte*>(zeros(bytes, 1));
    auto* blocks = static_cast<Ordering::Block*>(zeros(count, sizeof(Ordering::Block)));
    if (memory == nullptr || blocks == nullptr)
      return absl::ResourceExhaustedError(
          absl::StrCat("there is no memory to simulate ", NameOf(space)));
    core->on_chip_.push_back({space, {memory, bytes}, {blocks, count}});
  }
  return core;
}

absl::StatusOr<PliantFault> Core::Run(const Program& program, const Launch& launch,
                                      absl::Span<const absl::Span<std::byte>> buffers) {
  const auto lacks = [&](const auto& scalar) { return scalar.first >= launch.scalars.size(); };
  if (buffers.size() < program.buffers || std::ranges::any_of(program.scalars, lacks))
    return absl::InvalidArgumentError(
        absl::StrCat("a launch of '", program.name, "' has too few arguments"));
  registers_ = program.registers;
  registers_[Program::kWorkRegister] = launch.work;
  for (const auto& [position, number] : program.scalars)
    registers_[number] = launch.scalars[position];
  std::vector<std::vector<Ordering::Block>> blocks(buffers.size());
  on_device_.clear();
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (program.loaded.contains(i) && program.stored.contains(i))
      blocks[i].resize(buffers[i].size() / kDeviceBlockBytes + 1);
    on_device_.push_back({Space::kDevice, buffers[i], absl::MakeSpan(blocks[i])});
  }
  fault_ = {};

  const cpu::DefaultFloatMode mode;
  const absl::Status status = RunInstructions(program, launch.stop);
  clocks_.Drain();
  ordering_.Drain();
  if (status.ok())
    return PliantFault{fault_[0].value_or(0), fault_[1].value_or(0), fault_[2].value_or(0)};
  return absl::InternalError(absl::StrCat("the simulator stopped '", program.name, "' at line ",
                                          current_->line, ": ", status.message()));
}

Activity Core::TakeActivity() {
  Activity activity = clocks_.TakeActivity();
  activity.multiply_adds = std::exchange(multiply_adds_, 0);
  activity.peak_multiply_adds = chip_.array * chip_.array;
  return activity;
}

absl::Status Core::RunInstructions(const Program& program, const StopSignal* stop) {
  for (size_t next = 0; next < program.instructions.size();) {
    const Instruction& instruction = *(current_ = &program.instructions[next++]);
    const std::vector<Operand>& operands = instruction.operands;
    clocks_.Tick();
    if (instruction.opcode >= Opcode::kJump) {
      if (stop != nullptr && stop->Raised()) break;
      if (instruction.opcode == Opcode::kJump || *BytesOfRegister(operands[0]) == std::byte{0})
        next = ValueOf(operands.back());
    } else if (instruction.opcode >= Opcode::kSignal) {
      PLIANT_RETURN_IF_ERROR(RunEvent(instruction));
    } else if (instruction.queue) {
      ordering_.Issue(*instruction.queue);
      PLIANT_ASSIGN_OR_RETURN(const int64_t cycles, RunOnTiles(instruction));
      clocks_.Issue(*instruction.queue, cycles);
    } else {
      std::array<const std::byte*, 3> sources = {};
      for (size_t i = 1; i < operands.size(); ++i) sources[i - 1] = BytesOfRegister(operands[i]);
      FindLanes(instruction.opcode, instruction.type, instruction.result)(
          BytesOfRegister(operands[0]), sources.data(), 1);
    }
  }
  return absl::OkStatus();
}

absl::Status Core::RunEvent(const Instruction& instruction) {
  const int64_t event = ValueOf(instruction.operands[0]);
  if (event < 0 || event >= kEvents)
    return absl::OutOfRangeError(absl::StrCat("there is no event ", event));
  if (instruction.opcode == Opcode::kSignal) {
    clocks_.Signal(instruction.other, event);
    ordering_.Signal(instruction.other, event);
  } else if (instruction.queue) {
    clocks_.Wait(*instruction.queue, instruction.other, event);
    ordering_.Wait(*instruction.queue, instruction.other, event);
  }
  return absl::OkStatus();
}

const Core::Memory& Core::MemoryOf(const Operand& operand) const {
  if (operand.space == Space::kDevice) return on_device_[operand.buffer];
  return on_chip_[static_cast<int>(operand.space) - static_cast<int>(Space::kUnified)];
}

absl::Status Core::Use(const Memory& memory, __int128 begin, __int128 end, bool writes) {
  const char* const verb = writes ? "it writes" : "it reads";
  const auto clamped = [](__int128 x) {
    return static_cast<int64_t>(std::clamp<__int128>(x, INT64_MIN, INT64_MAX));
  };
  const int64_t first = clamped(begin);
  const int64_t last = clamped(end - 1);
  if (first < 0 || last >= std::ssize(memory.bytes)) {
    return absl::OutOfRangeError(
        absl::StrCat(verb, " bytes ", first, " to ", last,
                     memory.space == Space::kDevice ? " of a buffer in " : " of ",
                     NameOf(memory.space), ", which has ", memory.bytes.size()));
  }
  if (memory.blocks.empty()) return absl::OkStatus();
  const int64_t size = memory.space == Space::kDevice ? kDeviceBlockBytes : kBlockBytes;
  const std::optional<Queue> other =
      ordering_.Use(memory.blocks.subspan(first / size, last / size - first / size + 1), writes);
  if (!other) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat(verb, " ", NameOf(memory.space), " at ", first, " before a wait for the ",
                   kQueueNames[static_cast<int>(*other)], " queue, which uses it too"));
}

absl::StatusOr<Core::Tile> Core::Use(const Operand& operand, Extent extent, int64_t bytes,
                                     bool writes) {
  if (operand.space == Space::kRegister) return Tile{BytesOfRegister(operand), 0, 0, bytes};
  // The stride of an axis with one element means nothing.
  Tile tile = {nullptr, extent.rows > 1 ? registers_[operand.row_stride] : 0,
               extent.columns > 1 ? registers_[operand.column_stride] : bytes, bytes};
  __int128 begin = ValueOf(operand);
  __int128 end = begin + bytes;
  for (const __int128 reach : {__int128{tile.row_stride} * (extent.rows - 1),
                               __int128{tile.column_stride} * (extent.columns - 1)})
    (reach < 0 ? begin : end) += reach;
  const Memory& memory = MemoryOf(operand);
  PLIANT_RETURN_IF_ERROR(Use(memory, begin, end, writes));
  tile.first = memory.bytes.data() + ValueOf(operand);
  return tile;
}

}  // namespace pliant::ral::scratchpad
