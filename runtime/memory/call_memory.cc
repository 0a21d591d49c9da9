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
                               absl::Span<const OutputBuffer> output_buffers,
                               const ShapeState& shapes) {
  output_buffers_ = output_buffers;
  inputs_ = inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    PLIANT_RETURN_IF_ERROR(PlaceInput(i, inputs[i]));
  }
  return LayOutArena(shapes);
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

absl::Status CallMemory::LayOutArena(const ShapeState& shapes) {
  if (arena_buffers_.empty()) return absl::OkStatus();
  if (!shapes.IsSize(plan_.arena_bytes)) {
    return shapes.NotASize(plan_.arena_bytes, "the memory for intermediate tensors");
  }
  const int64_t total = *shapes[plan_.arena_bytes];
  PLIANT_RETURN_IF_ERROR(budget_->Take(MemoryBudget::kArena, total));
  if (!executable_.guarded) PLIANT_RETURN_IF_ERROR(pool_.Reserve(arena_, total));
  for (const BufferId id : arena_buffers_) {
    const int64_t offset = shapes[plan_.buffers[id].offset].value_or(-1);
    const int64_t bytes = shapes[plan_.buffers[id].bytes].value_or(-1);
    Place& place = places_[id];
    if (offset < 0 || bytes < 0 || bytes > total - offset) {
      place.address = nullptr;
    } else if (executable_.guarded) {
      PLIANT_RETURN_IF_ERROR(TakeBlock(place, bytes));
    } else {
      place.address = arena_->address() + offset;
      place.bytes = bytes;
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
  const BufferId id = plan_.outputs[carry.output].buffer;
  Release(id);
  outputs_[carry.output] = Tensor::Borrow(const_cast<void*>(input.data), bytes);
  places_[id].address = static_cast<std::byte*>(outputs_[carry.output].data());
  places_[id].bytes = bytes;
  return true;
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

absl::Status CallMemory::Append(BufferId from, BufferId to, int64_t bytes) {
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
        stream_.Copy(ral::CopyKind::kDeviceToDevice, grown.address, place.address, kept));
    grown.counted = std::exchange(place.counted, 0);
    Release(to);
    place = std::move(grown);
  }
  place.bytes = total;
  return stream_.Copy(ral::CopyKind::kDeviceToDevice, place.address + kept, address(from), bytes);
}

void CallMemory::Move(BufferId from, BufferId to) {
  if (from == to) return;
  Release(to);
  std::swap(places_[from], places_[to]);
}

}  // namespace pliant::runtime
