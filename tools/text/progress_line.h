// Shows on a terminal that a long compile is getting on.
#ifndef PLIANT_TOOLS_TEXT_PROGRESS_LINE_H_
#define PLIANT_TOOLS_TEXT_PROGRESS_LINE_H_

#include <chrono>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

#include "absl/strings/string_view.h"

namespace pliant::tools {

// Keeps one line up to date with the stage and the time so far, and erases it when destroyed.
// Writes nothing at all until `delay` has passed. `write` is never called from two threads at once.
class ProgressLine {
 public:
  ProgressLine(std::function<void(const std::string&)> write, std::chrono::milliseconds delay);

  void SetStage(absl::string_view stage);

 private:
  void Redraw(const std::stop_token& stop, std::chrono::milliseconds delay);

  const std::function<void(const std::string&)> write_;
  std::mutex mutex_;
  std::string stage_;
  std::jthread thread_;  // Last, so that it runs only while the rest exists
};

}  // namespace pliant::tools

#endif  // PLIANT_TOOLS_TEXT_PROGRESS_LINE_H_
