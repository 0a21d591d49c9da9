#include "tools/text/progress_line.h"

#include <condition_variable>
#include <utility>

#include "absl/strings/str_format.h"

namespace pliant::tools {
namespace {

constexpr std::chrono::milliseconds kRedrawInterval(200);
constexpr const char* kEraseLine = "\r\x1b[K";

}  // namespace

ProgressLine::ProgressLine(std::function<void(const std::string&)> write,
                           std::chrono::milliseconds delay)
    : write_(std::move(write)), thread_(std::bind_front(&ProgressLine::Redraw, this), delay) {}

void ProgressLine::SetStage(absl::string_view stage) {
  const std::scoped_lock lock(mutex_);
  stage_ = std::string(stage);
}

void ProgressLine::Redraw(const std::stop_token& stop, std::chrono::milliseconds delay) {
  const auto start = std::chrono::steady_clock::now();
  bool drawn = false;
  std::unique_lock lock(mutex_);
  std::condition_variable_any pause;
  while (!pause.wait_for(lock, stop, drawn ? kRedrawInterval : delay,
                         [&] { return stop.stop_requested(); })) {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    write_(absl::StrFormat("%scompiling: %s (%.1f s)", kEraseLine, stage_, elapsed.count()));
    drawn = true;
  }
  if (drawn) write_(kEraseLine);
}

}  // namespace pliant::tools
