#include "runtime/call/trace.h"

#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/raw_ostream.h"
#include "proto/atomic_write.h"
#include "ral/cpu/fork_safety.h"
#include "runtime/call/input_binding.h"

namespace pliant {
namespace {

llvm::json::Value ToValue(int64_t number) { return number; }
llvm::json::Value ToValue(const std::string& text) { return llvm::json::fixUTF8(text); }

void WriteMicroseconds(llvm::json::OStream& json, const char* key,
                       std::chrono::duration<double, std::micro> time) {
  json.attributeBegin(key);
  json.rawValue([&](llvm::raw_ostream& out) {
    // In integers, since the host's locale may have a decimal comma.
    const auto nanoseconds = std::chrono::round<std::chrono::nanoseconds>(time).count();
    out << nanoseconds / 1000 << llvm::format(".%03d", static_cast<int>(nanoseconds % 1000));
  });
  json.attributeEnd();
}

}  // namespace

Trace::Trace(size_t max_events) : max_events_(max_events), mutex_(ral::cpu::PickForkSafeMutex()) {}

void Trace::AddKernel(const KernelProfile& kernel) {
  Add({std::string(kernel.name),
       std::string(kernel.kind),
       kernel.start,
       kernel.seconds,
       {{"version", std::string(kernel.version)},
        {"flops", kernel.flops},
        {"bytes", kernel.bytes}}});
}

void Trace::AddCall(std::chrono::steady_clock::time_point start, const Signature& signature,
                    absl::Span<const TensorView> inputs, const absl::Status& status) {
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  std::string shapes;
  for (size_t i = 0; i < std::min(inputs.size(), signature.inputs.size()); ++i) {
    if (runtime::IsOmitted(inputs[i])) continue;
    absl::StrAppend(&shapes, shapes.empty() ? "" : ", ", signature.inputs[i].name, " ",
                    DimsToString(inputs[i].dims));
  }
  Event event = {"call", "call", start, elapsed.count(), {{"inputs", std::move(shapes)}}};
  if (!status.ok()) event.arguments.emplace_back("error", std::string(status.message()));
  Add(std::move(event));
}

void Trace::Add(Event event) {
  event.thread = gettid();
  auto shared = std::make_shared<const Event>(std::move(event));
  const std::scoped_lock lock(mutex_);
  events_.push_back(std::move(shared));
  if (events_.size() <= max_events_) return;
  events_.pop_front();
  ++dropped_;
}

std::string Trace::ToJson() const {
  std::unique_lock lock(mutex_);
  const Events events = events_;
  const int64_t dropped = dropped_;
  lock.unlock();

  std::string text;
  llvm::raw_string_ostream out(text);
  llvm::json::OStream json(out);
  const int64_t process = getpid();
  const auto write = [&](const Event& event) {
    json.attribute("name", ToValue(event.name));
    json.attribute("cat", ToValue(event.category));
    json.attribute("ph", "X");
    WriteMicroseconds(json, "ts", event.start.time_since_epoch());
    WriteMicroseconds(json, "dur", std::chrono::duration<double>(event.seconds));
    json.attribute("pid", process);
    json.attribute("tid", event.thread);
    json.attributeObject("args", [&] {
      for (const auto& [key, value] : event.arguments) {
        json.attribute(key, std::visit([](const auto& held) { return ToValue(held); }, value));
      }
    });
  };
  json.object([&] {
    json.attributeArray("traceEvents", [&] {
      for (const auto& event : events) json.object([&] { write(*event); });
    });
    json.attributeObject("otherData", [&] { json.attribute("dropped_events", dropped); });
  });
  return text;
}

absl::Status Trace::Save(const std::string& path) const {
  return proto::WriteAtomically(path, ToJson());
}

void Trace::Clear() {
  Events old;  // Freed after the lock is released
  const std::scoped_lock lock(mutex_);
  old.swap(events_);
  dropped_ = 0;
}

}  // namespace pliant
