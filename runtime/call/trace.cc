#include "runtime/call/trace.h"

#include <unistd.h>

#include <set>

#include "absl/strings/str_cat.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/raw_ostream.h"
#include "proto/atomic_write.h"
#include "ral/activity.h"
#include "ral/cpu/fork_safety.h"
#include "runtime/call/input_binding.h"

namespace pliant {
namespace {

constexpr int64_t kSimulatedProcess = 0;  // No real one has this number.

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
  if (kernel.simulated != nullptr) AddSimulated(kernel);
}

void Trace::AddSimulated(const KernelProfile& kernel) {
  const int64_t origin = simulated_cycles_.fetch_add(kernel.simulated->cycles);
  int64_t number = 0;
  for (const ral::Activity::Unit& unit : kernel.simulated->units) {
    ++number;
    for (const auto& [start, cycles, busy] : unit.timeline) {
      Add({std::string(kernel.name),
           "simulated",
           std::chrono::steady_clock::time_point(std::chrono::nanoseconds(origin + start)),
           static_cast<double>(cycles) * 1e-9,
           {{"cycles", cycles}, {"busy_cycles", busy}},
           number,
           unit.name});
    }
  }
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
  if (event.unit == nullptr) event.thread = gettid();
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
    json.attribute("pid", event.unit == nullptr ? process : kSimulatedProcess);
    json.attribute("tid", event.thread);
    json.attributeObject("args", [&] {
      for (const auto& [key, value] : event.arguments) {
        json.attribute(key, std::visit([](const auto& held) { return ToValue(held); }, value));
      }
    });
  };
  const auto name = [&](const char* what, int64_t thread, const char* text) {
    json.value(llvm::json::Object{{"name", what},
                                  {"ph", "M"},
                                  {"pid", kSimulatedProcess},
                                  {"tid", thread},
                                  {"args", llvm::json::Object{{"name", text}}}});
  };
  json.object([&] {
    json.attributeArray("traceEvents", [&] {
      std::set<int64_t> units;
      for (const auto& event : events) {
        json.object([&] { write(*event); });
        if (event->unit != nullptr && units.insert(event->thread).second)
          name("thread_name", event->thread, event->unit);
      }
      if (!units.empty()) name("process_name", 0, "simulated device, with a cycle as 1 ns");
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
  simulated_cycles_ = 0;
}

}  // namespace pliant
