// Eight threads call the bundled encoder through the C API, as a server's would.
#include <malloc.h>
#include <unistd.h>

#include <atomic>
#include <barrier>
#include <cstring>
#include <fstream>
#include <latch>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "runtime/c_api/boundary.h"
#include "runtime/c_api/handles.h"
#include "tests/runtime/encoder_file.h"

namespace pliant {
namespace {

using c_api::FromC;

constexpr int kThreads = 8;
constexpr int kCalls = 100'000;
constexpr int kRequests = 2000;
constexpr int64_t kMaxBatch = 4;
constexpr int64_t kMaxLength = 64;  // The encoder's own limit
constexpr int64_t kHidden = 32;

enum Flaw { kType, kRank, kDims, kTooLong, kToken, kMissing, kMemory, kBuffer, kLate, kNone };
constexpr const char* kComplaints[] = {
    "has type int32", "has rank 1",      "must be equal",       "at most 64", "1000000",
    "missing input",  "memory limit is", "its buffer has only", "deadline"};

struct Answer {
  absl::Status status;
  std::string bytes;
  bool operator==(const Answer&) const = default;
};

struct Request {
  Flaw flaw = kNone;
  int64_t batch = 0;
  int64_t length = 0;
  bool own_buffer = false;
  std::vector<int64_t> inputs[3];  // Tokens, mask and types
  Answer expected;
};

Request MakeRequest(Flaw flaw, int64_t batch, int64_t length, std::mt19937& random) {
  Request request = {flaw, flaw == kMemory ? 200 : batch, length, random() % 2 == 0};
  if (flaw == kTooLong) request.length += kMaxLength;
  if (flaw == kMemory) request.length = kMaxLength;
  for (int64_t i = 0; i < request.batch * request.length; ++i) {
    request.inputs[0].push_back(random() % 50);
    request.inputs[1].push_back(random() % 8 != 0);
    request.inputs[2].push_back(random() % 2);
  }
  if (flaw == kToken) request.inputs[0][random() % request.inputs[0].size()] = 1'000'000;
  return request;
}

Answer Ask(const PliantModel* model, const Request& request) {
  PliantCall* call = nullptr;
  EXPECT_EQ(PliantCallCreate(model, &call), nullptr);
  for (size_t i = 0; i < 3; ++i) {
    const Flaw flaw = i == 2 ? request.flaw : kNone;
    if (flaw == kMissing) continue;
    const int64_t dims[] = {request.batch, request.length - (flaw == kDims ? 1 : 0)};
    EXPECT_EQ(
        PliantCallSetInput(call, i, flaw == kType ? PLIANT_INT32 : PLIANT_INT64, dims,
                           flaw == kRank ? 1 : 2, request.inputs[i].data(), dims[0] * dims[1] * 8),
        nullptr);
  }
  float buffer[kMaxBatch * kHidden];
  if (request.flaw == kBuffer || request.own_buffer) {
    const size_t capacity = request.flaw == kBuffer ? 4 : sizeof(buffer);
    EXPECT_EQ(PliantCallSetOutputBuffer(call, 0, buffer, capacity), nullptr);
  }
  EXPECT_EQ(PliantCallSetTimeout(call, request.flaw == kLate ? -1 : 3600), nullptr);
  Answer answer = {FromC(PliantCallRun(call))};
  if (const PliantTensor* output = PliantCallOutput(call, 0)) {
    answer.bytes.assign(static_cast<char*>(PliantTensorData(output)), PliantTensorBytes(output));
  }
  PliantCallDestroy(call);
  return answer;
}

PliantModel* Load(int threads) {
  PliantLoadOptions* options = nullptr;
  PliantModel* model = nullptr;
  EXPECT_EQ(PliantLoadOptionsCreate(&options), nullptr);
  PliantLoadOptionsSetThreads(options, threads);
  PliantLoadOptionsSetMemoryLimit(options, 1 << 20);
  EXPECT_EQ(FromC(PliantModelLoad(PLIANT_ENCODER_FILE, options, &model)), absl::OkStatus());
  PliantLoadOptionsDestroy(options);
  return model;
}

// Every tenth is invalid.
std::vector<Request> RequestsWithSingleThreadedAnswers() {
  PliantModel* model = Load(1);
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat
  std::vector<Request> requests;
  for (int i = 0; i < kRequests; ++i) {
    const Flaw flaw = i % 10 == 0 ? static_cast<Flaw>(i / 10 % kNone) : kNone;
    const int64_t batch = 1 + random() % kMaxBatch;
    const int64_t length = 1 + random() % kMaxLength;
    Request& request = requests.emplace_back(MakeRequest(flaw, batch, length, random));
    request.expected = Ask(model, request);
    if (flaw == kNone) {
      EXPECT_EQ(request.expected.bytes.size(), batch * kHidden * 4) << request.expected.status;
    } else {
      EXPECT_THAT(request.expected.status.ToString(), ::testing::HasSubstr(kComplaints[flaw]));
    }
  }
  PliantModelDestroy(model);
  return requests;
}

// Holds the call until all threads have one in progress, so that each has a context of its own.
void RunLargestShapeTogether(const Model& model, std::latch& all_inside) {
  const std::vector<int64_t> ones(kMaxBatch * kMaxLength, 1);
  const int64_t dims[] = {kMaxBatch, kMaxLength};
  const TensorView view = {DType::kInt64, dims, ones.data(), ones.size() * 8};
  bool waited = false;
  const auto wait = [&](const KernelProfile&) {
    if (!std::exchange(waited, true)) all_inside.arrive_and_wait();
  };
  std::vector<Tensor> outputs;
  EXPECT_EQ(model.RunByPosition({view, view, view}, outputs, {.profile = wait}), absl::OkStatus());
}

struct Memory {
  int64_t heap = 0;
  int64_t resident = 0;
};

Memory MeasureMemory() {
  const struct mallinfo2 heap = mallinfo2();
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return {static_cast<int64_t>(heap.uordblks + heap.hblkhd), pages * sysconf(_SC_PAGESIZE)};
}

TEST(StressTest, ConcurrentCallsEqualSingleThreadedOnesInFlatMemory) {
  const std::vector<Request> requests = RequestsWithSingleThreadedAnswers();
  ASSERT_FALSE(HasFailure());
  PliantModel* model = Load(0);
  std::latch all_inside(kThreads);
  std::vector<Memory> readings;
  std::barrier reading(kThreads, [&]() noexcept { readings.push_back(MeasureMemory()); });
  std::atomic<int> valid = 0;
  std::atomic<int> refused = 0;

  const auto serve = [&](int thread) {
    RunLargestShapeTogether(*model->model, all_inside);
    std::mt19937 random(thread);
    for (int call = 0; call < kCalls / kThreads; ++call) {
      // By then malloc has filled its caches for this thread.
      if (call == 200) reading.arrive_and_wait();
      const Request& request = requests[random() % (kRequests / 10) * 10 + call % 10];
      const Answer answer = Ask(model, request);
      if (answer == request.expected) ++(answer.status.ok() ? valid : refused);
    }
    reading.arrive_and_wait();
  };
  std::vector<std::jthread> threads(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) threads[thread] = std::jthread(serve, thread);
  threads.clear();
  PliantModelDestroy(model);

  EXPECT_EQ(valid, kCalls / 10 * 9);
  EXPECT_EQ(refused, kCalls / 10);
  RecordProperty("heap_growth", readings[1].heap - readings[0].heap);
  RecordProperty("resident_growth", readings[1].resident - readings[0].resident);
  // A sanitizer keeps what is freed, and history of its own. ASan looks for leaks itself.
#if !__has_feature(address_sanitizer) && !__has_feature(thread_sanitizer)
  // The smallest leak in just the invalid calls, 32 bytes each, would be five times this.
  EXPECT_LT(readings[1].heap - readings[0].heap, 64 << 10);
  EXPECT_LT(readings[1].resident - readings[0].resident, 1 << 20);
#endif
}

}  // namespace
}  // namespace pliant
