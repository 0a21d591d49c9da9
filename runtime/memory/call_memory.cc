#include "runtime/memory/call_memory.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/call/errors.h"
#include "runtime/call/input_binding.h"
#include "shape_analysis/integer_math.h"
#include "shape_analysis/status.h"

namespace pliant::runtime {

namespace {

// A long prompt may have needed far more for its undo logs than the calls after it.
constexpr size_t kMostSpareLogBytes = 16 << 20;

int64_t Aligned(int64_t bytes) { return bytes + (-bytes & (PLIANT_BUFFER_ALIGNMENT - 1)); }

}  // namespace

CallMemory::CallMemory(const Executable& executable, ral::Stream& stream)
    : executable_(executable),
      plan_(executable.plan),
      stream_(stream),
      own_budget_(executable.memory_limit),
      pool_(*executable.main.device, executable.guarded, executable.memory_limit),
      places_(plan_.buffers.size()),
      outputs_(plan_.outputs.size()) {
  if (executable.has_own_memory()) staging_.emplace(executable, stream, pool_, budget_);
  for (BufferId id = 0; id < places_.size(); ++id) {
    const PlannedBuffer& buffer = plan_.buffers[id];
    if (buffer.kind == BufferKind::kWeight) {
      const ral::Buffer& weight = *executable.main.weights[buffer.index];
      places_[id] = {weight.address(), static_cast<int64_t>(weight.size())};
    } else if (buffer.kind == BufferKind::kPool || buffer.kind == BufferKind::kHost ||
               executable.guarded) {
      owning_buffers_.push_back(id);
    }
    if (buffer.kind == BufferKind::kArena) arena_buffers_.push_back(id);
  }
  End();
}

absl::Status CallMemory::Begin(absl::Span<const TensorView> inputs,
                               absl::Span<const OutputBuffer> output_buffers) {
  output_buffers_ = output_buffers;
  inputs_ = inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    PLIANT_RETURN_IF_ERROR(PlaceInput(i, inputs[i]));
  }
  if (undo_logs_ == nullptr) return absl::OkStatus();
  // An earlier call that still has its logs may yet be undone.
  if (undo_logs_.use_count() > 1 ||
      undo_logs_->buffer->size() > std::max<size_t>(kMostSpareLogBytes, 8 * undo_bytes_)) {
    undo_logs_.reset();
  }
  if (undo_logs_ != nullptr)
    PLIANT_RETURN_IF_ERROR(stream_.Fill(undo_logs_->buffer->address(), 0, undo_bytes_));
  undo_bytes_ = 0;
  return absl::OkStatus();
}

absl::Status CallMemory::PlaceInput(size_t index, const TensorView& view) {
  const Input& input = plan_.inputs[index];
  Place& place = places_[input.buffer];
  if (IsOmitted(view)) {
    const ral::Buffer& weight = *executable_.main.weights[*input.default_weight];
    place.address = weight.address();
    place.bytes = static_cast<int64_t>(weight.size());
    return absl::OkStatus();
  }
  place.bytes = static_cast<int64_t>(view.bytes);
  if (executable_.guarded) {
    PLIANT_ASSIGN_OR_RETURN(place.block, executable_.main.device->Import(view.data, view.bytes));
    place.address = place.block->address();
  } else if (staging_ && view.bytes > 0) {
    PLIANT_ASSIGN_OR_RETURN(place.address, staging_->PlaceInput(index, view));
  } else {
    // Only an output that is allocated in place writes to an input.
    place.address = view.bytes == 0 ? executable_.main.empty->address()
                                    : static_cast<std::byte*>(const_cast<void*>(view.data));
  }
  return absl::OkStatus();
}

absl::Status CallMemory::LayOutArena(absl::Span<const Tenant> tenants) {
  if (arena_buffers_.empty()) return absl::OkStatus();
  int64_t total = 0;
  for (const auto [memory, shapes] : tenants) {
    if (!shapes->IsSize(plan_.arena_bytes))
      return shapes->NotASize(plan_.arena_bytes, "the memory for intermediate tensors");
    // The budget also keeps the total from overflowing.
    PLIANT_RETURN_IF_ERROR(budget_->Take(MemoryBudget::kArena, *(*shapes)[plan_.arena_bytes]));
    total += *(*shapes)[plan_.arena_bytes];
  }
  if (!executable_.guarded) PLIANT_RETURN_IF_ERROR(pool_.Reserve(arena_, total));
  for (const BufferId id : arena_buffers_) PLIANT_RETURN_IF_ERROR(PlaceInArena(id, tenants));
  return absl::OkStatus();
}

// A slot starts at the sum of the calls' offsets, and is as large as theirs together.
absl::Status CallMemory::PlaceInArena(BufferId id, absl::Span<const Tenant> tenants) {
  const PlannedBuffer& buffer = plan_.buffers[id];
  int64_t start = 0;
  for (const Tenant& tenant : tenants) {
    const ShapeState& shapes = *tenant.shapes;
    start += std::clamp<int64_t>(shapes[buffer.offset].value_or(0), 0, *shapes[plan_.arena_bytes]);
  }
  for (const Tenant& tenant : tenants) {
    const ShapeState& shapes = *tenant.shapes;
    const int64_t offset = shapes[buffer.offset].value_or(-1);
    const int64_t bytes = shapes[buffer.bytes].value_or(-1);
    Place& place = tenant.memory->places_[id];
    if (offset < 0 || bytes < 0 || bytes > *shapes[plan_.arena_bytes] - offset) {
      place.address = nullptr;
    } else if (executable_.guarded) {
      PLIANT_RETURN_IF_ERROR(TakeBlock(place, bytes));
    } else {
      place.address = arena_->address() + start;
      place.bytes = bytes;
      start += Aligned(bytes);
    }
  }
  return absl::OkStatus();
}

absl::Status CallMemory::FinishOutput(size_t index, const ShapeState& shapes) {
  const Output& output = plan_.outputs[index];
  const TensorSpec& spec = plan_.signature.outputs[index];
  const auto subject = [&] { return absl::StrCat("output '", spec.name, "'"); };
  output_dims_.clear();
  for (const ExprId dim : output.dims) {
    if (!shapes.IsSize(dim)) return shapes.NotASize(dim, subject());
    output_dims_.push_back(*shapes[dim]);
  }
  const Place& place = places_[output.buffer];
  Tensor& tensor = outputs_[index];
  if (place.address == nullptr || !tensor.Reinterpret(spec.dtype, output_dims_).ok()) {
    return MalformedPlan(
        absl::StrCat(subject(), " has no memory for its shape, ", DimsToString(output_dims_)));
  }
  if (executable_.guarded) std::memcpy(tensor.data(), place.address, tensor.bytes());
  return absl::OkStatus();
}

absl::Status CallMemory::TakeOutputs(const ShapeState& shapes, std::vector<Tensor>& outputs) {
  for (size_t i = 0; i < outputs_.size(); ++i) PLIANT_RETURN_IF_ERROR(FinishOutput(i, shapes));
  outputs.resize(outputs_.size());
  for (size_t i = 0; i < outputs_.size(); ++i) outputs[i] = std::move(outputs_[i]);
  return absl::OkStatus();
}

void CallMemory::End() {
  for (const BufferId id : owning_buffers_) Release(id);
  for (size_t i = 0; i < outputs_.size(); ++i) {
    outputs_[i] = Tensor();
    places_[plan_.outputs[i].buffer] = {};
  }
  if (staging_) staging_->End();
  own_budget_.Reset();
  budget_ = &own_budget_;
  for (Place& place : joint_rows_) place.counted = 0;
}

absl::Status CallMemory::RequireBytes(BufferId id, int64_t bytes, const ShapeState& shapes) const {
  const Place& place = places_[id];
  if (place.address != nullptr && place.bytes >= bytes) return absl::OkStatus();
  if (place.address != nullptr) {
    return MalformedPlan(
        absl::StrCat("a step uses ", bytes, " bytes of buffer ", id, ", which has ", place.bytes));
  }
  const PlannedBuffer& buffer = plan_.buffers[id];
  if (buffer.kind != BufferKind::kArena) {
    return MalformedPlan(absl::StrCat("buffer ", id, " is used before it is allocated"));
  }
  for (const ExprId size : {buffer.bytes, buffer.offset}) {
    if (!shapes.IsSize(size)) return shapes.NotASize(size, "an intermediate tensor");
  }
  return MalformedPlan(absl::StrCat("buffer ", id, " lies outside the arena"));
}

absl::StatusOr<void*> CallMemory::Workspace(int64_t bytes) {
  if (bytes == 0) return executable_.main.empty->address();
  PLIANT_RETURN_IF_ERROR(budget_->RaiseTo(MemoryBudget::kWorkspace, bytes));
  PLIANT_RETURN_IF_ERROR(pool_.Reserve(workspace_, bytes));
  return workspace_->address();
}

absl::StatusOr<std::byte*> CallMemory::JointRows(size_t position, int64_t bytes) {
  if (joint_rows_.size() <= position) joint_rows_.resize(position + 1);
  Place& place = joint_rows_[position];
  if (bytes > place.counted) {
    PLIANT_RETURN_IF_ERROR(budget_->Take(MemoryBudget::kPool, bytes - place.counted));
    place.counted = bytes;
  }
  PLIANT_RETURN_IF_ERROR(pool_.Reserve(place.block, bytes));
  return place.block->address();
}

// The logs of a new block start where the old one's ended, so the next call fits in it alone.
absl::StatusOr<UndoLog> CallMemory::NewUndoLog(BufferId id, int64_t bytes, ral::Stream& stream) {
  PLIANT_RETURN_IF_ERROR(budget_->Take(MemoryBudget::kState, bytes));
  const int64_t end = undo_bytes_ + Aligned(bytes);
  if (undo_logs_ == nullptr || std::cmp_greater(end, undo_logs_->buffer->size())) {
    PLIANT_ASSIGN_OR_RETURN(auto grown, executable_.store->Allocate(2 * end));
    PLIANT_RETURN_IF_ERROR(stream.Fill(grown->buffer->address(), 0, 2 * end));
    undo_logs_ = std::move(grown);
  }
  std::byte* const start = undo_logs_->buffer->address() + std::exchange(undo_bytes_, end);
  return UndoLog{undo_logs_, absl::MakeSpan(start, bytes),
                 absl::MakeSpan(places_[id].address, places_[id].bytes)};
}

absl::Status CallMemory::CountScratch(int64_t bytes) {
  return budget_->RaiseTo(MemoryBudget::kScratch,
                          shape::CheckedMul(bytes, executable_.threads).value_or(INT64_MAX));
}

MemoryBudget::Use CallMemory::UseOf(BufferId id) const {
  return plan_.buffers[id].kind == BufferKind::kOutput ? MemoryBudget::kOutputs
                                                       : MemoryBudget::kPool;
}

absl::Status CallMemory::TakeBlock(Place& place, int64_t bytes) {
  PLIANT_ASSIGN_OR_RETURN(place.block, pool_.Take(bytes));
  place.address = place.block->address();
  place.bytes = bytes;
  return absl::OkStatus();
}

absl::Status CallMemory::Count(BufferId id, int64_t bytes, absl::string_view output) {
  PLIANT_RETURN_IF_ERROR(budget_->Take(UseOf(id), bytes, output));
  places_[id].counted = bytes;
  return absl::OkStatus();
}

const OutputBuffer* CallMemory::CallersBuffer(uint32_t output) const {
  if (output_buffers_.empty() || output_buffers_[output].data == nullptr) return nullptr;
  return &output_buffers_[output];
}

absl::StatusOr<Tensor> CallMemory::NewOutput(BufferId id, int64_t bytes) {
  const uint32_t index = plan_.buffers[id].index;
  const std::string& name = plan_.signature.outputs[index].name;
  if (const OutputBuffer* buffer = CallersBuffer(index)) {
    if (static_cast<size_t>(bytes) <= buffer->capacity) return Tensor::Borrow(buffer->data, bytes);
    return absl::InvalidArgumentError(absl::StrCat(
        "output '", name, "' takes ", bytes, " bytes, but its buffer has only ", buffer->capacity));
  }
  PLIANT_RETURN_IF_ERROR(Count(id, bytes, name));
  absl::StatusOr<Tensor> tensor =
      executable_.outputs->Allocate(bytes, budget_->taken(MemoryBudget::kOutputs));
  if (tensor.ok()) return tensor;
  return absl::ResourceExhaustedError(
      absl::StrCat("out of memory: cannot allocate ", bytes, " bytes for output '", name, "'"));
}

absl::Status CallMemory::Allocate(BufferId id, int64_t bytes) {
  Release(id);
  Place& place = places_[id];
  const PlannedBuffer& buffer = plan_.buffers[id];
  if (buffer.kind == BufferKind::kPool) {
    PLIANT_RETURN_IF_ERROR(Count(id, bytes, ""));
    return TakeBlock(place, bytes);
  }
  if (buffer.kind == BufferKind::kHost) {
    PLIANT_RETURN_IF_ERROR(Count(id, bytes, ""));
    PLIANT_ASSIGN_OR_RETURN(place.block, staging_->TakeHostBlock(bytes));
    place.address = place.block->address();
    place.bytes = bytes;
    return absl::OkStatus();
  }
  Tensor& tensor = outputs_[buffer.index];
  PLIANT_ASSIGN_OR_RETURN(tensor, NewOutput(id, bytes));
  if (executable_.guarded) return TakeBlock(place, bytes);
  if (staging_) {
    const OutputBuffer* callers = CallersBuffer(buffer.index);
    const bool on_device = callers != nullptr && callers->on_device;
    PLIANT_ASSIGN_OR_RETURN(place.address, staging_->PlaceOutput(buffer.index, tensor, on_device));
  } else {
    place.address = static_cast<std::byte*>(tensor.data());
  }
  place.bytes = bytes;
  return absl::OkStatus();
}

absl::StatusOr<bool> CallMemory::AllocateInPlace(const Carry& carry, int64_t bytes, bool is_kept) {
  const TensorView& input = inputs_[carry.input];
  const OutputBuffer* buffer = CallersBuffer(carry.output);
  const bool is_offered = buffer != nullptr && buffer->data == input.data && input.bytes > 0;
  const bool fits = bytes > 0 && std::cmp_equal(bytes, input.bytes);
  if (is_offered && (!fits || buffer->capacity < input.bytes)) {
    return absl::InvalidArgumentError(
        absl::StrCat("output '", plan_.signature.outputs[carry.output].name,
                     "' can have the memory of input '", plan_.signature.inputs[carry.input].name,
                     "' only if it has the same shape, and all of it; give it memory of its own, "
                     "or use a state"));
  }
  // With guard pages, kernels have only a copy of the input.
  if (!fits || executable_.guarded || !(is_offered || is_kept)) return false;
  if (address(plan_.inputs[carry.input].buffer) != input.data) {
    if (carry.overwrites) return false;
    return absl::InvalidArgumentError(
        absl::StrCat("output '", plan_.signature.outputs[carry.output].name,
                     "' can have the memory of input '", plan_.signature.inputs[carry.input].name,
                     "' only if that is on the device, and aligned to ",
                     executable_.main.driver->buffer_alignment,
                     " bytes; give it memory of its own, or use a state"));
  }
  Release(plan_.outputs[carry.output].buffer);
  Borrow(plan_.outputs[carry.output].buffer, address(plan_.inputs[carry.input].buffer), bytes);
  return true;
}

absl::StatusOr<bool> CallMemory::AllocateInState(BufferId id, int64_t bytes, StateCall& state) {
  const uint32_t index = plan_.buffers[id].index;
  if (!staging_ || plan_.buffers[id].kind != BufferKind::kOutput || !state.Keeps(index))
    return false;
  Release(id);
  PLIANT_RETURN_IF_ERROR(Count(id, bytes, plan_.signature.outputs[index].name));
  PLIANT_ASSIGN_OR_RETURN(std::byte* const place,
                          state.PlaceOutput(index, bytes, *executable_.store));
  Borrow(id, place, bytes);
  return true;
}

void CallMemory::Borrow(BufferId id, std::byte* address, int64_t bytes) {
  outputs_[plan_.buffers[id].index] = Tensor::Borrow(address, bytes);
  places_[id].address = address;
  places_[id].bytes = bytes;
}

void CallMemory::Release(BufferId id) {
  Place& place = places_[id];
  if (place.block != nullptr && plan_.buffers[id].kind == BufferKind::kHost) {
    staging_->RetireHostBlock(std::move(place.block));
  } else if (place.block != nullptr) {
    pool_.GiveBack(std::move(place.block));
  }
  budget_->GiveBack(UseOf(id), place.counted);
  place = {executable_.main.empty->address()};
}

absl::Status CallMemory::Append(BufferId from, BufferId to, int64_t bytes, ral::Stream& stream) {
  if (bytes == 0) return absl::OkStatus();
  Place& place = places_[to];
  // The budget also keeps the total from overflowing.
  PLIANT_RETURN_IF_ERROR(budget_->Take(MemoryBudget::kPool, bytes));
  place.counted += bytes;
  const int64_t kept = place.bytes;
  const int64_t total = kept + bytes;
  if (place.block == nullptr || static_cast<int64_t>(place.block->size()) < total) {
    // Doubling makes a loop's appends take linear time.
    const int64_t spare =
        executable_.guarded ? 0 : std::min(kept, executable_.memory_limit - total);
    Place grown;
    PLIANT_RETURN_IF_ERROR(TakeBlock(grown, total + spare));
    PLIANT_RETURN_IF_ERROR(
        stream.Copy(ral::CopyKind::kDeviceToDevice, grown.address, place.address, kept));
    grown.counted = std::exchange(place.counted, 0);
    Release(to);
    place = std::move(grown);
  }
  place.bytes = total;
  return stream.Copy(ral::CopyKind::kDeviceToDevice, place.address + kept, address(from), bytes);
}

void CallMemory::Move(BufferId from, BufferId to) {
  if (from == to) return;
  Release(to);
  std::swap(places_[from], places_[to]);
}

}  // namespace pliant::runtime
