// Models in the child of a fork.
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <thread>
#include <vector>

#include "absl/strings/str_join.h"
#include "gtest/gtest.h"
#include "ral/cpu/workers.h"
#include "runtime/call/trace.h"
#include "tests/runtime/program_builder.h"

namespace pliant {
namespace {

TEST(ForkTest, AChildUsesAndDestroysAModelThatOtherThreadsWereCalling) {
#if __has_feature(thread_sanitizer) || __has_feature(address_sanitizer)
  GTEST_SKIP() << "the sanitizers' own locks and threads do not survive such a fork";
#endif
  ProgramBuilder b;
  const uint32_t n = b.Symbol("n");
  const uint32_t x = b.Input("x", {n});
  b.Affine(x, b.Output(n), n, 1, 1);
  auto model = b.Load({.workers = std::make_shared<ral::cpu::Workers>(3)});
  Trace trace(10);
  // Large enough for its output to come from the model's pool.
  const std::vector<Ints> inputs = {Ints(3000, 1)};
  const std::string expected = absl::StrJoin(Ints(3000, 2), " ");
  const auto works = [&] { return Call(*model, inputs, {.trace = &trace}) == expected; };

  std::vector<std::jthread> callers(2);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) ASSERT_TRUE(works());
    });
  }
  for (int round = 0; round < 60; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      const std::filesystem::path tasks = "/proc/self/task";
      // Every other child destroys the model without having used it.
      const bool passed =
          round % 2 == 1 ||
          (works() && std::distance(std::filesystem::directory_iterator(tasks), {}) == 3);
      model.reset();
      _exit(passed ? 0 : 1);
    }
    int status = -1;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    ASSERT_EQ(status, 0) << "in round " << round;
  }
}

}  // namespace
}  // namespace pliant
