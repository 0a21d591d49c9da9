#include "runtime/memory/staging.h"

#include "shape_analysis/status.h"

namespace pliant::runtime {

Staging::Staging(const Executable& executable, ral::Stream& stream, BlockPool& pool,
                 MemoryBudget* const& budget)
    : alignment_(executable.main.driver->buffer_alignment),
      stream_(stream),
      transfers_(*executable.main.device, stream),
      pool_(pool),
      budget_(budget),
      inputs_(executable.plan.inputs.size()),
      outputs_(executable.plan.outputs.size()) {
  if (executable.host.device == nullptr) return;
  host_pool_.emplace(*executable.host.device, executable.host_guarded, executable.memory_limit);
}

absl::Status Staging::Reserve(Block& block, size_t bytes) {
  PLIANT_RETURN_IF_ERROR(budget_->Take(MemoryBudget::kStaging, static_cast<int64_t>(bytes)));
  return pool_.Reserve(block, bytes);
}

absl::StatusOr<std::byte*> Staging::PlaceInput(size_t index, const TensorView& view) {
  // No step may write to an input.
  if (view.on_device && IsAligned(view.data)) {
    return static_cast<std::byte*>(const_cast<void*>(view.data));
  }
  Block& block = inputs_[index];
  PLIANT_RETURN_IF_ERROR(Reserve(block, view.bytes));
  std::byte* to = block->address();
  PLIANT_RETURN_IF_ERROR(
      view.on_device ? stream_.Copy(ral::CopyKind::kDeviceToDevice, to, view.data, view.bytes)
                     : transfers_.Upload(to, view.data, view.bytes));
  return to;
}

absl::StatusOr<std::byte*> Staging::PlaceOutput(size_t index, Tensor& tensor, bool on_device) {
  if (on_device && IsAligned(tensor.data())) return static_cast<std::byte*>(tensor.data());
  Output& output = outputs_[index];
  PLIANT_RETURN_IF_ERROR(Reserve(output.block, tensor.bytes()));
  output.destination = tensor.data();
  output.bytes = tensor.bytes();
  output.on_device = on_device;
  return output.block->address();
}

absl::Status Staging::DeliverOutputs() {
  for (const auto& [block, to, bytes, on_device] : outputs_) {
    if (to == nullptr) continue;
    PLIANT_RETURN_IF_ERROR(
        on_device ? stream_.Copy(ral::CopyKind::kDeviceToDevice, to, block->address(), bytes)
                  : transfers_.Download(to, block->address(), bytes));
  }
  return absl::OkStatus();
}

void Staging::End() {
  for (Output& output : outputs_) output.destination = nullptr;
  StreamIsIdle();
}

absl::StatusOr<void*> Staging::HostWorkspace(int64_t bytes) {
  PLIANT_RETURN_IF_ERROR(budget_->RaiseTo(MemoryBudget::kWorkspace, bytes));
  PLIANT_RETURN_IF_ERROR(host_pool_->Reserve(host_workspace_, bytes));
  return host_workspace_->address();
}

void Staging::StreamIsIdle() {
  transfers_.StreamIsIdle();
  for (Block& block : retired_) host_pool_->GiveBack(std::move(block));
  retired_.clear();
}

}  // namespace pliant::runtime
