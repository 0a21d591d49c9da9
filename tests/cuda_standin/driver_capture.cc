// The entry points that capture a stream's work, and the calls that a capture forbids.
#include <algorithm>
#include <thread>
#include <utility>

#include "tests/cuda_standin/context.h"
#include "tests/cuda_standin/control.h"
#include "tests/cuda_standin/driver.h"

namespace pliant::standin {
namespace {

thread_local CaptureMode thread_mode = kGlobalCapture;

bool IsMode(int mode) { return mode >= kGlobalCapture && mode <= kRelaxedCapture; }

bool ForbidsThisThread(const Capture& capture) {
  if (thread_mode == kRelaxedCapture) return false;
  if (capture.thread == std::this_thread::get_id()) return capture.mode != kRelaxedCapture;
  return thread_mode == kGlobalCapture && capture.mode == kGlobalCapture;
}

}  // namespace

Result Invalidate(Capture& capture, Result result, const std::string& reason) {
  capture.is_invalid = true;
  return Refuse(result, reason);
}

Result WithContextIfSafe(const std::function<Result(Context&)>& call) {
  return WithContext([&](Context& current) {
    Result result = kSuccess;
    for (Context& context : Contexts()) {
      for (auto& [stream, capture] : context.captures) {
        if (!ForbidsThisThread(capture)) continue;
        result = Invalidate(capture, kCaptureUnsupported, "an unsafe call during a capture");
      }
    }
    return result == kSuccess ? call(current) : result;
  });
}

Result cuThreadExchangeStreamCaptureMode(int* mode) {
  return WithDriver([&] {
    if (mode == nullptr || !IsMode(*mode)) return kInvalidValue;
    *mode = std::exchange(thread_mode, static_cast<CaptureMode>(*mode));
    return kSuccess;
  });
}

Result cuStreamBeginCapture_v2(Stream* stream, int mode) {
  return WithContext([&](Context& context) {
    Context::Queue queue;
    if (!IsMode(mode)) return kInvalidValue;
    if (const Result result = context.Find(stream, queue)) return result;
    if (queue.order == Context::Order::kLegacy) return kCaptureUnsupported;
    const Capture capture = {static_cast<CaptureMode>(mode), std::this_thread::get_id(),
                             queue.order == Context::Order::kBlocking};
    return context.captures.emplace(stream, capture).second ? kSuccess : kIllegalState;
  });
}

Result cuStreamIsCapturing(Stream* stream, int* status) {
  return WithContext([&](Context& context) {
    Context::Queue queue;
    if (status == nullptr) return kInvalidValue;
    if (const Result result = context.Find(stream, queue)) return result;
    const auto is_blocking = [](const auto& entry) { return entry.second.is_blocking; };
    if (queue.order == Context::Order::kLegacy &&
        std::ranges::any_of(context.captures, is_blocking)) {
      return kCaptureImplicit;
    }
    const auto capture = context.captures.find(stream);
    *status = kNotCapturing;
    if (capture != context.captures.end()) {
      *status = capture->second.is_invalid ? kCaptureIsInvalid : kCapturing;
    }
    return kSuccess;
  });
}

Result cuStreamEndCapture(Stream* stream, Graph** graph) {
  return WithContext([&](Context& context) {
    if (graph == nullptr) return kInvalidValue;
    *graph = nullptr;
    const auto found = context.captures.find(stream);
    if (found == context.captures.end()) return kIllegalState;
    if (found->second.mode != kRelaxedCapture &&
        found->second.thread != std::this_thread::get_id()) {
      return Invalidate(found->second, kCaptureWrongThread, "another thread began the capture");
    }
    Capture capture = std::move(context.captures.extract(found).mapped());
    if (capture.is_invalid) return kCaptureInvalidated;
    *graph = NewHandle<Graph>();
    context.graphs[*graph] = std::move(capture.nodes);
    cudaStandinAdd("live_graphs", 1);
    return kSuccess;
  });
}

}  // namespace pliant::standin
