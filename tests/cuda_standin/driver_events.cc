// The entry points for events.
#include "tests/cuda_standin/context.h"
#include "tests/cuda_standin/control.h"
#include "tests/cuda_standin/driver.h"

namespace pliant::standin {
namespace {

Outcome DoNothing(Memory& /*memory*/) { return {}; }

Result WithEvent(Event* event, const std::function<Result(Context&, Context::Mark&)>& call,
                 decltype(&WithContext) with_context = WithContext) {
  return with_context([&](Context& context) {
    const auto found = context.events.find(event);
    if (found != context.events.end()) return call(context, found->second);
    return Refuse(kInvalidHandle, "the event is not one of the current context's");
  });
}

}  // namespace

Result cuEventCreate(Event** event, unsigned flags) {
  constexpr unsigned kAllFlags = 7;
  return WithContext([&](Context& context) {
    if (event == nullptr || flags > kAllFlags) return kInvalidValue;
    *event = NewHandle<Event>();
    context.events[*event] = 0;
    cudaStandinAdd("live_events", 1);
    return kSuccess;
  });
}

// A stream that waits for the event goes on waiting.
Result cuEventDestroy_v2(Event* event) {
  return WithEvent(event, [&](Context& context, Context::Mark /*mark*/) {
    context.events.erase(event);
    cudaStandinAdd("live_events", -1);
    return kSuccess;
  });
}

Result cuEventRecord(Event* event, Stream* stream) {
  return WithEvent(event, [&](Context& context, Context::Mark& mark) {
    mark = NewHandle();
    return context.Submit(stream, DoNothing, mark);
  });
}

Result cuStreamWaitEvent(Stream* stream, Event* event, unsigned flags) {
  return WithEvent(event, [&](Context& context, Context::Mark mark) {
    return flags == 0 ? context.Submit(stream, DoNothing, 0, mark) : kInvalidValue;
  });
}

Result cuEventQuery(Event* event) {
  const auto query = [](Context& context, Context::Mark mark) {
    if (!context.IsPending(mark)) return kSuccess;
    context.Reach(mark);
    return kNotReady;
  };
  return WithEvent(event, query, WithContextIfSafe);
}

Result cuEventSynchronize(Event* event) {
  const auto wait = [](Context& context, Context::Mark mark) {
    cudaStandinAdd("synchronizations", 1);
    return context.Reach(mark);
  };
  return WithEvent(event, wait, WithContextIfSafe);
}

}  // namespace pliant::standin
