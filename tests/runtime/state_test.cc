// States and batches in the C API and its C++ wrapper, on a plan made by hand.
#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/runtime/program_builder.h"
// The wrapper comes last, since its classes have the same names as the runtime's own.
#include "pliant/runtime.hpp"

namespace pliant {
namespace {

namespace api = v2;

using ::testing::ElementsAre;
using ::testing::HasSubstr;

template <typename Action>
void ExpectFailure(Action action, PliantCode code, const char* text) {
  EXPECT_THAT(action, ::testing::Throws<api::Error>(
                          AllOf(::testing::Property(&api::Error::code, code),
                                ::testing::Property(&api::Error::what, HasSubstr(text)))));
}

void ExpectInvalid(PliantStatus* status, const char* text) {
  ExpectFailure([&] { api::Check(status); }, PLIANT_INVALID_ARGUMENT, text);
}

Ints ValuesOf(const api::Tensor& tensor) {
  return {tensor.data<int64_t>(), tensor.data<int64_t>() + tensor.element_count()};
}

// y1 is `past` followed by x, of which there may be 4. y2 is 2 * x, for as many positions as are
// kept.
api::Model LoadDecoder() {
  ProgramBuilder b;
  const uint32_t n = b.Symbol("n");
  const uint32_t held = b.Symbol("held");
  const uint32_t kept = b.Symbol("kept");
  const uint32_t length = b.Expr(proto::Expr::ADD, {held, n});
  const uint32_t x = b.Input("x", {n});
  const uint32_t past = b.Input("past", {held});
  b.Check(b.AtMost(n, 4), "is too long", {});
  const uint32_t start = b.Weight({INT32_MAX});  // It is clamped to the end of the past.
  proto::Kernel& kernel = b.Kernel({past, start, x}, b.Output(length));
  proto::AppendCall& append =
      *ProgramBuilder::LibraryLaunch(kernel).mutable_call()->mutable_append();
  append.set_row_bytes(b.Constant(8));
  append.set_lines_per_start(1);
  append.set_input_rows(held);
  append.set_new_rows(n);
  append.set_result_rows(length);
  append.set_held(held);
  append.set_length(length);
  b.Affine(x, b.Output(kept), kept, 2, 0);

  proto::Carry& carry = *b.program().add_carries();
  carry.set_input(1);
  carry.set_output(0);
  carry.set_kind(proto::Carry::EXTENDS);
  carry.set_axis(0);
  b.program().mutable_positions()->set_count(n);
  b.program().mutable_positions()->set_kept(kept);
  return api::Model::LoadFromMemory(b.Serialize(), {.threads = 1});
}

class StateTest : public ::testing::Test {
 protected:
  // `x` must outlive the call's runs.
  api::Call CallOf(api::State* state, const Ints& x) {
    api::Call call(model_);
    call.SetState(state);
    call.SetInput("x", {{std::ssize(x)}, x});
    return call;
  }
  Ints Advance(api::State& state, const Ints& x) { return ValuesOf(CallOf(&state, x).Run().at(0)); }

  const api::Model model_ = LoadDecoder();
  api::State state_{model_};
  const Ints prompt_ = {1, 2, 3};
};

TEST_F(StateTest, KeepsTheOutputsOfItsPairs) {
  ASSERT_EQ(model_.state_pairs().size(), 1);
  EXPECT_EQ(model_.state_pairs()[0].input, 1);
  EXPECT_EQ(model_.state_pairs()[0].output, 0);
  EXPECT_EQ(state_.length(), 0);
  ExpectFailure([&] { state_.Get("past"); }, PLIANT_FAILED_PRECONDITION, "until a call");

  api::Call call = CallOf(&state_, prompt_);
  const std::vector<api::Tensor> outputs = call.Run();
  ASSERT_EQ(outputs.size(), 1);
  EXPECT_THAT(ValuesOf(outputs[0]), ElementsAre(2, 4, 6));
  api::Check(PliantCallRun(call.handle()));
  EXPECT_EQ(PliantCallOutput(call.handle(), 0), nullptr);
  EXPECT_NE(PliantCallOutput(call.handle(), 1), nullptr);
  EXPECT_THAT(ValuesOf(state_.Get("past")), ElementsAre(1, 2, 3, 1, 2, 3));
  EXPECT_EQ(state_.length(), 6);
  EXPECT_EQ(state_.bytes(), 48);

  call.SetInput("past", {{3}, prompt_});
  ExpectFailure([&] { call.Run(); }, PLIANT_INVALID_ARGUMENT, "kept by the state");
  call.SetState(nullptr);
  EXPECT_EQ(call.Run().size(), 2);
}

TEST_F(StateTest, CanBeSetCopiedAndCutBack) {
  api::State named(model_, {{"past", "y1"}});
  named.Set("past", {{3}, prompt_});
  api::State copy = named.Copy();
  copy.Truncate(1);
  Advance(copy, {7, 8});
  Advance(named, {9});
  EXPECT_THAT(ValuesOf(copy.Get("past")), ElementsAre(1, 7, 8));
  EXPECT_THAT(ValuesOf(named.Get("past")), ElementsAre(1, 2, 3, 9));
  ExpectFailure([&] { copy.Truncate(4); }, PLIANT_INVALID_ARGUMENT, "3 positions back to 4");
  ExpectFailure([&] { copy.Truncate(-1); }, PLIANT_INVALID_ARGUMENT, "back to -1");
}

TEST_F(StateTest, KeepsItsModelAlive) {
  std::optional<api::Model> model = LoadDecoder();
  PliantState* state = nullptr;
  api::Check(PliantStateCreate(model->handle(), nullptr, 0, &state));
  model.reset();
  const int64_t count = 3;
  api::Check(PliantStateSetTensor(state, 1, PLIANT_INT64, &count, 1, prompt_.data(), 24));
  api::Call call = CallOf(nullptr, prompt_);
  PliantCallSetState(call.handle(), state);
  ExpectInvalid(PliantCallRun(call.handle()), "another model");
  PliantStateDestroy(state);
}

TEST_F(StateTest, EachCallOfABatchHasItsOwnStateAndSettings) {
  Advance(state_, {9});
  api::State other(model_);
  const Ints pair = {5, 5};
  api::Call first = CallOf(&state_, prompt_);
  api::Call second = CallOf(&other, pair);
  second.SetLastPosition(true);
  const auto outputs = api::Call::RunTogether({&first, &second});
  EXPECT_THAT(ValuesOf(outputs.at(0).at(0)), ElementsAre(2, 4, 6));
  EXPECT_THAT(ValuesOf(outputs.at(1).at(0)), ElementsAre(10));
  EXPECT_THAT(ValuesOf(state_.Get("past")), ElementsAre(9, 1, 2, 3));
  EXPECT_THAT(ValuesOf(other.Get("past")), ElementsAre(5, 5));
  EXPECT_TRUE(api::Call::RunTogether({}).empty());

  second.Reset();
  second.SetInput("x", {{2}, pair});
  second.SetInput("past", {{3}, prompt_});
  EXPECT_THAT(ValuesOf(second.Run().at(1)), ElementsAre(10, 10));
}

TEST_F(StateTest, ABatchThatFailsChangesNoState) {
  Advance(state_, {9});
  api::State other(model_);
  const Ints too_long(5);
  api::Call good = CallOf(&state_, prompt_);
  api::Call bad = CallOf(&other, too_long);
  api::Call twin = CallOf(&state_, prompt_);
  api::Call foreign(LoadDecoder());
  const auto expect_refusal = [&](api::Call& second, const char* text) {
    const std::array calls = {good.handle(), second.handle()};
    ExpectInvalid(PliantCallRunTogether(calls.data(), calls.size()), text);
    EXPECT_EQ(PliantCallOutput(good.handle(), 1), nullptr);
    EXPECT_THAT(ValuesOf(state_.Get("past")), ElementsAre(9));
  };
  expect_refusal(bad, "call 1 of the batch");
  expect_refusal(twin, "the same state");
  expect_refusal(good, "distinct");
  expect_refusal(foreign, "of one model");
  EXPECT_EQ(other.length(), 0);
}

TEST_F(StateTest, BadArgumentsAreErrors) {
  PliantState* made = nullptr;
  PliantTensor* tensor = nullptr;
  PliantCall* const no_call = nullptr;
  const PliantStatePair beyond = {2, 0};
  const int64_t count = 3;
  const auto set = [&](size_t input, PliantDType dtype, const int64_t* dims, size_t bytes) {
    return PliantStateSetTensor(state_.handle(), input, dtype, dims, 1, prompt_.data(), bytes);
  };
  ExpectInvalid(PliantStateCreate(nullptr, nullptr, 0, &made), "'model' is NULL");
  ExpectInvalid(PliantStateCreate(model_.handle(), nullptr, 1, &made), "'pairs' is NULL");
  ExpectInvalid(PliantStateCreate(model_.handle(), &beyond, 0, &made), "at least one pair");
  ExpectInvalid(PliantStateCreate(model_.handle(), &beyond, 1, &made), "input number 2");
  ExpectInvalid(PliantStateCopy(nullptr, &made), "'state' is NULL");
  ExpectInvalid(PliantStateLength(state_.handle(), nullptr), "is NULL");
  ExpectInvalid(PliantStateTruncate(nullptr, 0), "'state' is NULL");
  ExpectInvalid(PliantStateGetTensor(state_.handle(), 7, &tensor), "input number 7");
  ExpectInvalid(set(0, PLIANT_INT64, &count, 24), "does not keep input 'x'");
  ExpectInvalid(set(1, PLIANT_INT64, nullptr, 24), "'dims' is NULL");
  ExpectInvalid(set(1, PLIANT_FLOAT64, &count, 24), "'past'");
  ExpectInvalid(set(1, PLIANT_INT64, &count, 16), "'past'");
  ExpectInvalid(PliantCallRunTogether(nullptr, 1), "'calls' is NULL");
  ExpectInvalid(PliantCallRunTogether(&no_call, 1), "'call' is NULL");
  EXPECT_EQ(made, nullptr);
  EXPECT_EQ(tensor, nullptr);
  PliantStateDestroy(nullptr);
}

}  // namespace
}  // namespace pliant
