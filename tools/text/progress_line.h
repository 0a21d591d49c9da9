// Shows on a terminal that a long compile is getting on.
#ifndef PLIANT_TOOLS_TEXT_PROGRESS_LINE_H_
#define PLIANT_TOOLS_TEXT_PROGRESS_LINE_H_

#include <chrono>
#include <condition_variable>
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
  ProgressLine(const ProgressLine&) = delete;
  ~ProgressLine();

  void SetStage(absl::string_view stage);

 private:
  void Redraw(std::chrono::milliseconds delay);

  const std::function<void(const std::string&)> write_;
  std::mutex mutex_;
  std::condition_variable finished_signal_;
  bool finished_ = false;
  std::string stage_;
  std::thread thread_;  // Last, so that it starts when the rest is ready
};

}  // namespace pliant::tools

#endif  // PLIANT_TOOLS_TEXT_PROGRESS_LINE_H_
