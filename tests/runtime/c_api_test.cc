// The C API, on plans made by hand.
#include <cmath>
#include <filesystem>
#include <string>
#include <thread>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "llvm/Support/JSON.h"
#include "pliant/runtime.h"
#include "runtime/c_api/boundary.h"
#include "tests/proto/temporary_folder.h"
#include "tests/runtime/program_builder.h"

namespace pliant {
namespace {

using c_api::FromC;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

MATCHER_P2(Fails, code, text, "") {
  *result_listener << arg;
  return static_cast<int>(arg.code()) == code && arg.message().find(text) != std::string::npos;
}

#define ASSERT_OK(call) ASSERT_EQ(FromC(call), absl::OkStatus())

Ints ValuesOf(const PliantTensor* tensor) {
  const auto* first = static_cast<const int64_t*>(PliantTensorData(tensor));
  return {first, first + PliantTensorBytes(tensor) / 8};
}

int WorkerCount() {
  int count = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    count += name == "pliant-worker" ? 1 : 0;
  }
  return count;
}

// Unless a test adds more, the model has the outputs y1 = x + 1 and y2 = 2 * x, for n <= 1000.
class CApiTest : public ::testing::Test {
 protected:
  CApiTest() {
    b_.Check(b_.AtMost(n_, 1000), "is too long", {});
    b_.Affine(x_, b_.Output(n_), n_, 1, 1);
    b_.Affine(x_, b_.Output(n_), n_, 2, 0);
    EXPECT_EQ(PliantLoadOptionsCreate(&options_), nullptr);
  }
  ~CApiTest() override {
    PliantLoadOptionsDestroy(options_);
    PliantModelDestroy(model_);
    PliantCallDestroy(call_);
  }

  absl::Status TryLoad(PliantModel** model) {
    const std::string file = b_.Serialize();
    return FromC(PliantModelLoadFromMemory(file.data(), file.size(), options_, model));
  }
  void Load() {
    ASSERT_EQ(TryLoad(&model_), absl::OkStatus());
    ASSERT_OK(PliantCallCreate(model_, &call_));
  }
  void SetInput(const int64_t* values, int64_t count) {
    ASSERT_OK(PliantCallSetInput(call_, 0, PLIANT_INT64, &count, 1, values, count * 8));
  }
  absl::Status Run(const Ints& values) {
    SetInput(values.data(), std::ssize(values));
    return FromC(PliantCallRun(call_));
  }
  Ints Output(size_t index) { return ValuesOf(PliantCallOutput(call_, index)); }

  // A loop that launches nothing, and ends only if n is 0.
  void AddEndlessLoop() {
    const uint32_t again = b_.Symbol("again");
    b_.Assign({again}, {n_});
    b_.Step().mutable_loop()->set_condition(again);
  }

  ProgramBuilder b_;
  uint32_t n_ = b_.Symbol("n");
  uint32_t x_ = b_.Input("x", {n_});
  PliantLoadOptions* options_ = nullptr;
  PliantModel* model_ = nullptr;
  PliantCall* call_ = nullptr;
};

TEST_F(CApiTest, GivesTheSignature) {
  const std::string odd("a\0b", 3);
  b_.Input(odd, {b_.Constant(3), n_});
  Load();
  ASSERT_EQ(PliantModelInputCount(model_), 2);
  EXPECT_EQ(PliantModelOutputCount(model_), 2);
  EXPECT_EQ(PliantModelInput(model_, 2), nullptr);
  const PliantTensorSpec* spec = PliantModelInput(model_, 1);
  EXPECT_EQ(std::string(PliantTensorSpecName(spec), PliantTensorSpecNameBytes(spec)), odd);
  EXPECT_STREQ(PliantDTypeName(PliantTensorSpecDType(spec)), "int64");
  EXPECT_EQ(PliantTensorSpecRank(spec), 2);
  EXPECT_EQ(PliantTensorSpecDim(spec, 0), 3);
  EXPECT_EQ(PliantTensorSpecDim(spec, 1), PLIANT_UNKNOWN_DIM);
  EXPECT_STREQ(PliantTensorSpecDimText(spec, 1), "n");
  EXPECT_EQ(PliantTensorSpecDimText(spec, 2), nullptr);
  EXPECT_FALSE(PliantTensorSpecHasDefault(spec));

  size_t index = 0;
  ASSERT_OK(PliantModelFindInput(model_, odd.data(), odd.size(), &index));
  EXPECT_EQ(index, 1);
  EXPECT_THAT(FromC(PliantModelFindInput(model_, "a", 1, &index)),
              Fails(PLIANT_INVALID_ARGUMENT, "inputs are 'x', 'a\\x00b'"));
  EXPECT_THAT(
      FromC(PliantModelFindOutput(model_, "\xff", 1, &index)),
      Fails(PLIANT_INVALID_ARGUMENT, "output '\xef\xbf\xbd'; this model's outputs are 'y1'"));
}

TEST_F(CApiTest, AnOutputOutlivesItsCallAndACallItsModel) {
  Load();
  PliantModelDestroy(std::exchange(model_, nullptr));
  ASSERT_EQ(Run({1, 2}), absl::OkStatus());
  PliantTensor* taken = nullptr;
  PliantTensor* again = nullptr;
  ASSERT_OK(PliantCallTakeOutput(call_, 1, &taken));
  EXPECT_THAT(FromC(PliantCallTakeOutput(call_, 1, &again)),
              Fails(PLIANT_FAILED_PRECONDITION, "taken already"));
  EXPECT_THAT(Output(0), ElementsAre(2, 3));
  PliantCallDestroy(std::exchange(call_, nullptr));
  EXPECT_THAT(ValuesOf(taken), ElementsAre(2, 4));
  EXPECT_EQ(PliantTensorRank(taken), 1);
  EXPECT_EQ(PliantTensorDims(taken)[0], 2);
  PliantTensorDestroy(taken);
}

TEST_F(CApiTest, AFailedRunHidesEarlierOutputsButKeepsThemAsInputs) {
  Load();
  ASSERT_EQ(Run({1, 2}), absl::OkStatus());
  SetInput(static_cast<int64_t*>(PliantTensorData(PliantCallOutput(call_, 0))), 2);
  ASSERT_OK(PliantCallSetTimeout(call_, 0));
  EXPECT_THAT(FromC(PliantCallRun(call_)), Fails(PLIANT_DEADLINE_EXCEEDED, "deadline"));
  EXPECT_EQ(PliantCallOutput(call_, 0), nullptr);
  ASSERT_OK(PliantCallSetTimeout(call_, INFINITY));
  ASSERT_OK(PliantCallRun(call_));
  EXPECT_THAT(Output(0), ElementsAre(3, 4));
  EXPECT_THAT(FromC(PliantCallRun(call_)), Fails(PLIANT_INVALID_ARGUMENT, "missing input 'x'"));

  ASSERT_EQ(Run({1, 2}), absl::OkStatus());
  ASSERT_OK(PliantCallSetOutputBuffer(call_, 0, PliantTensorData(PliantCallOutput(call_, 1)), 16));
  EXPECT_THAT(Run({1, 2}), Fails(PLIANT_INVALID_ARGUMENT, "take that output first"));
  PliantCallReset(call_);
  EXPECT_THAT(FromC(PliantCallRun(call_)), Fails(PLIANT_INVALID_ARGUMENT, "missing input 'x'"));
}

TEST_F(CApiTest, RefusesBadArguments) {
  Load();
  auto* model = model_;
  EXPECT_THAT(FromC(PliantModelLoad(nullptr, nullptr, &model)),
              Fails(PLIANT_INVALID_ARGUMENT, "'path' is NULL"));
  EXPECT_EQ(model, nullptr);
  EXPECT_THAT(FromC(PliantModelLoad("/no/such", nullptr, &model)), Fails(PLIANT_NOT_FOUND, "such"));
  EXPECT_THAT(FromC(PliantModelLoadFromMemory(nullptr, 0, nullptr, &model)),
              Fails(PLIANT_DATA_LOSS, "is empty"));
  EXPECT_THAT(FromC(PliantCallCreate(model_, nullptr)), Fails(PLIANT_INVALID_ARGUMENT, "NULL"));
  EXPECT_THAT(FromC(PliantCallRun(nullptr)), Fails(PLIANT_INVALID_ARGUMENT, "'call' is NULL"));
  EXPECT_THAT(FromC(PliantCallSetTimeout(call_, NAN)), Fails(PLIANT_INVALID_ARGUMENT, "number"));
  EXPECT_THAT(FromC(PliantCallSetOutputBuffer(call_, 2, nullptr, 0)),
              Fails(PLIANT_INVALID_ARGUMENT, "no output number 2"));

  const Ints earlier = {5};
  ASSERT_EQ(Run(earlier), absl::OkStatus());
  EXPECT_THAT(FromC(PliantCallSetInput(call_, 1, PLIANT_INT64, nullptr, 0, nullptr, 0)),
              Fails(PLIANT_INVALID_ARGUMENT, "no input number 1"));
  EXPECT_THAT(FromC(PliantCallSetInput(call_, 0, 0, nullptr, 0, nullptr, 0)),
              Fails(PLIANT_INVALID_ARGUMENT, "not a PliantDType"));
  EXPECT_THAT(FromC(PliantCallRun(call_)), Fails(PLIANT_INVALID_ARGUMENT, "missing input 'x'"));
}

TEST_F(CApiTest, WritesToTheCallersBufferWhichTheLimitDoesNotCount) {
  PliantLoadOptionsSetMemoryLimit(options_, 30);
  Load();
  EXPECT_THAT(Run({1, 2, 3}), Fails(PLIANT_RESOURCE_EXHAUSTED, "limit is 30"));
  Ints buffer(5, -1);
  ASSERT_OK(PliantCallSetOutputBuffer(call_, 1, &buffer[1], 32));
  ASSERT_EQ(Run({1, 2, 3}), absl::OkStatus());
  EXPECT_THAT(buffer, ElementsAre(-1, 2, 4, 6, -1));
  EXPECT_EQ(PliantTensorData(PliantCallOutput(call_, 1)), &buffer[1]);
  EXPECT_THAT(Output(1), ElementsAre(2, 4, 6));
  EXPECT_THAT(Output(0), ElementsAre(2, 3, 4));

  ASSERT_OK(PliantCallSetOutputBuffer(call_, 1, nullptr, 0));
  ASSERT_EQ(Run({9}), absl::OkStatus());
  EXPECT_THAT(buffer, ElementsAre(-1, 2, 4, 6, -1));
}

TEST_F(CApiTest, RefusesABufferThatIsShortMisalignedOrOverlaps) {
  Load();
  Ints memory(8, 7);
  SetInput(&memory[2], 2);
  const auto run_into = [&](size_t output, void* data, size_t capacity) {
    EXPECT_EQ(PliantCallSetOutputBuffer(call_, output, data, capacity), nullptr);
    return FromC(PliantCallRun(call_));
  };
  const auto refused = [](const char* text) { return Fails(PLIANT_INVALID_ARGUMENT, text); };
  EXPECT_THAT(run_into(0, &memory[4], 15), refused("takes 16 bytes, but its buffer has only 15"));
  EXPECT_THAT(run_into(0, reinterpret_cast<char*>(&memory[4]) + 4, 16), refused("misaligned"));
  EXPECT_THAT(run_into(0, &memory[1], 16), refused("overlaps input 'x'"));
  EXPECT_THAT(run_into(0, &memory[3], 16), refused("overlaps input 'x'"));
  EXPECT_EQ(memory, Ints(8, 7));
  EXPECT_EQ(run_into(0, &memory[4], 16), absl::OkStatus());
  EXPECT_THAT(run_into(1, &memory[5], 16), refused("overlaps that for output 'y1'"));
  EXPECT_EQ(run_into(1, memory.data(), 16), absl::OkStatus());
  EXPECT_THAT(memory, ElementsAre(14, 14, 7, 7, 8, 8, 7, 7));
}

TEST_F(CApiTest, PreviewsShapesAndMemory) {
  const uint32_t found = b_.Symbol("found");
  Load();
  int64_t size = 10;
  const PliantInputShape shapes[] = {{0, &size, 1}, {0, &size, 1}};
  PliantPreview* preview = nullptr;
  ASSERT_OK(PliantModelPreview(model_, shapes, 1, &preview));
  EXPECT_EQ(PliantPreviewOutputDims(preview, 1)[0], 10);
  EXPECT_EQ(PliantPreviewPeakBytes(preview), 160);
  EXPECT_TRUE(PliantPreviewIsComplete(preview));
  PliantPreviewDestroy(preview);

  const auto refusal = [&](size_t count) {
    return std::string(FromC(PliantModelPreview(model_, shapes, count, &preview)).message());
  };
  EXPECT_THAT(refusal(0), HasSubstr("missing input 'x'"));
  EXPECT_THAT(refusal(2), HasSubstr("given twice"));
  size = 1001;
  EXPECT_THAT(refusal(1), HasSubstr("is too long"));
  size = -1;
  EXPECT_THAT(refusal(1), HasSubstr("negative"));

  b_.Bind(x_, found);
  b_.Evaluate();
  b_.Output(found);
  PliantModel* dependent = nullptr;
  ASSERT_EQ(TryLoad(&dependent), absl::OkStatus());
  size = 1;
  ASSERT_OK(PliantModelPreview(dependent, shapes, 1, &preview));
  PliantModelDestroy(dependent);
  EXPECT_EQ(PliantPreviewOutputDims(preview, 2)[0], PLIANT_UNKNOWN_DIM);
  EXPECT_FALSE(PliantPreviewIsComplete(preview));
  PliantPreviewDestroy(preview);
}

TEST_F(CApiTest, ADeadlineEndsAnEndlessLoopAndLeavesTheModelUsable) {
  AddEndlessLoop();
  Load();
  ASSERT_OK(PliantCallSetTimeout(call_, 0.01));
  EXPECT_THAT(Run({1}), Fails(PLIANT_DEADLINE_EXCEEDED, "deadline"));
  ASSERT_OK(PliantCallSetTimeout(call_, 1e300));
  EXPECT_EQ(Run({}), absl::OkStatus());
}

TEST_F(CApiTest, AnotherThreadCancelsAnEndlessLoop) {
  AddEndlessLoop();
  Load();
  PliantCancellation* cancellation = nullptr;
  ASSERT_OK(PliantCancellationCreate(&cancellation));
  PliantCallSetCancellation(call_, cancellation);
  EXPECT_EQ(Run({}), absl::OkStatus());
  const std::jthread canceller([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    PliantCancellationCancel(cancellation);
    EXPECT_TRUE(PliantCancellationIsCancelled(cancellation));
    PliantCancellationDestroy(cancellation);
  });
  EXPECT_THAT(Run({1}), Fails(PLIANT_CANCELLED, "cancelled"));
  EXPECT_THAT(Run({}), Fails(PLIANT_CANCELLED, "cancelled"));
  PliantCallSetCancellation(call_, nullptr);
  EXPECT_EQ(Run({}), absl::OkStatus());
}

TEST_F(CApiTest, ModelsShareAPoolThatLastsAsLongAsTheyDo) {
  PliantThreadPool* pool = nullptr;
  EXPECT_THAT(FromC(PliantThreadPoolCreate(-1, &pool)), Fails(PLIANT_INVALID_ARGUMENT, "-1"));
  ASSERT_OK(PliantThreadPoolCreate(2, &pool));
  const int size = PliantThreadPoolSize(pool);
  const int workers = WorkerCount();
  PliantLoadOptionsSetThreadPool(options_, pool);
  PliantThreadPoolDestroy(pool);
  PliantModel* other = nullptr;
  ASSERT_EQ(TryLoad(&other), absl::OkStatus());
  Load();
  EXPECT_LE(WorkerCount(), workers);
  EXPECT_EQ(PliantModelThreads(model_), size);
  PliantModelDestroy(other);

  PliantLoadOptionsSetThreads(options_, 1);
  EXPECT_THAT(TryLoad(&other), Fails(PLIANT_INVALID_ARGUMENT, "both a number of threads and"));
  PliantLoadOptionsSetThreadPool(options_, nullptr);
  ASSERT_EQ(Run(Ints(1000, 3)), absl::OkStatus());
  EXPECT_EQ(Output(1), Ints(1000, 6));
}

TEST_F(CApiTest, TracesTheLatestEventsAsJson) {
  b_.Affine(x_, b_.Output(n_), n_, 1, 0).set_name("say \"hi\"\n");
  Load();
  PliantTrace* trace = nullptr;
  ASSERT_OK(PliantTraceCreate(3, &trace));
  PliantCallSetTrace(call_, trace);
  ASSERT_EQ(Run({1, 2}), absl::OkStatus());
  EXPECT_THAT(Output(0), ElementsAre(2, 3));
  EXPECT_FALSE(Run(Ints(1001)).ok());

  char* text = nullptr;
  ASSERT_OK(PliantTraceToJson(trace, &text));
  const TemporaryFolder folder;
  ASSERT_OK(PliantTraceSave(trace, folder.Path("trace.json").c_str()));
  EXPECT_EQ(proto::FileImage::Read(folder.Path("trace.json"))->bytes(), text);
  const llvm::json::Value json = llvm::cantFail(llvm::json::parse(text));
  PliantStringDestroy(text);
  EXPECT_EQ(json.getAsObject()->getObject("otherData")->getInteger("dropped_events"), 2);
  const llvm::json::Array& events = *json.getAsObject()->getArray("traceEvents");
  ASSERT_EQ(events.size(), 3);
  const llvm::json::Object& kernel = *events[0].getAsObject();
  const llvm::json::Object& call = *events[1].getAsObject();
  EXPECT_EQ(kernel.getString("name"), "say \"hi\"\n");
  EXPECT_EQ(kernel.getString("ph"), "X");
  EXPECT_EQ(call.getObject("args")->getString("inputs"), "x [2]");
  EXPECT_LE(*call.getNumber("ts"), *kernel.getNumber("ts"));
  EXPECT_THAT(events[2].getAsObject()->getObject("args")->getString("error")->str(),
              HasSubstr("is too long"));

  PliantTraceClear(trace);
  ASSERT_OK(PliantTraceToJson(trace, &text));
  EXPECT_THAT(text, HasSubstr("\"traceEvents\":[]"));
  PliantStringDestroy(text);
  PliantTraceDestroy(trace);
  EXPECT_EQ(Run({1}), absl::OkStatus());
}

TEST_F(CApiTest, SavesWhatItLoadedEvenOverItsOwnFile) {
  b_.Copy(b_.Weight({4, 5}), b_.Output(b_.Constant(2)), b_.Constant(2));
  const TemporaryFolder folder;
  const std::string path = folder.Path("m.pliant");
  folder.Write("m.pliant", b_.Serialize());
  ASSERT_OK(PliantModelLoad(path.c_str(), nullptr, &model_));
  ASSERT_OK(PliantModelSave(model_, path.c_str()));
  EXPECT_EQ(proto::FileImage::Read(path)->bytes(), b_.Serialize());
  ASSERT_OK(PliantCallCreate(model_, &call_));
  ASSERT_EQ(Run({}), absl::OkStatus());
  EXPECT_THAT(Output(2), ElementsAre(4, 5));
  EXPECT_THAT(FromC(PliantModelSave(model_, folder.Path("no/such").c_str())),
              Fails(PLIANT_NOT_FOUND, "cannot write"));
  folder.Write("source.ONNX", "kept");
  EXPECT_THAT(FromC(PliantModelSave(model_, folder.Path("source.ONNX").c_str())),
              Fails(PLIANT_INVALID_ARGUMENT, "named *.onnx"));
  EXPECT_EQ(proto::FileImage::Read(folder.Path("source.ONNX"))->bytes(), "kept");
}

TEST_F(CApiTest, SavingDoesNotGiveDamagedWeightsANewChecksum) {
  b_.Weight({4, 5});
  std::string file = b_.Serialize();
  file.back() ^= 1;
  PliantLoadOptionsSetVerifyWeights(options_, false);
  ASSERT_OK(PliantModelLoadFromMemory(file.data(), file.size(), options_, &model_));
  const TemporaryFolder folder;
  EXPECT_THAT(FromC(PliantModelSave(model_, folder.Path("m.pliant").c_str())),
              Fails(PLIANT_DATA_LOSS, "checksum of its weights"));
  EXPECT_FALSE(std::filesystem::exists(folder.Path("m.pliant")));
}

TEST_F(CApiTest, LoadsAFileAndItsSideFileFromMemory) {
  b_.Copy(b_.Weight({4, 5}), b_.Output(b_.Constant(2)), b_.Constant(2));
  const proto::VerifiedFile whole = b_.File();
  std::string weights(whole.weights());
  const std::string head = proto::SerializeWithoutWeights({whole.program(), weights}).value();
  const auto load = [&](const std::string& file) {
    return FromC(PliantModelLoadFromMemoryWithSideFile(file.data(), file.size(), weights.data(),
                                                       weights.size(), nullptr, &model_));
  };
  EXPECT_THAT(FromC(PliantModelLoadFromMemory(head.data(), head.size(), nullptr, &model_)),
              Fails(PLIANT_FAILED_PRECONDITION, "pass both"));
  EXPECT_THAT(load(b_.Serialize()), Fails(PLIANT_INVALID_ARGUMENT, "has no side file"));
  weights[0] ^= 1;
  EXPECT_THAT(load(head), Fails(PLIANT_DATA_LOSS, "checksum"));
  weights[0] ^= 1;
  ASSERT_EQ(load(head), absl::OkStatus());
  ASSERT_OK(PliantCallCreate(model_, &call_));
  ASSERT_EQ(Run({}), absl::OkStatus());
  EXPECT_THAT(Output(2), ElementsAre(4, 5));
}

}  // namespace
}  // namespace pliant
