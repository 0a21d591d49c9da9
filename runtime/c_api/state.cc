// The C API's states.

#include "runtime/c_api/boundary.h"
#include "runtime/c_api/handles.h"
#include "shape_analysis/status.h"

using pliant::State;
using pliant::c_api::Guard;
using pliant::c_api::GuardNew;
using pliant::c_api::RequireNonNull;

namespace {

PliantStatus* ReadCount(const PliantState* state, decltype(&State::Length) read, int64_t* count) {
  return Guard([&]() -> absl::Status {
    PLIANT_RETURN_IF_ERROR(RequireNonNull({{"state", state}, {"result", count}}));
    PLIANT_ASSIGN_OR_RETURN(*count, (*state->state.*read)());
    return absl::OkStatus();
  });
}

}  // namespace

size_t PliantModelStatePairCount(const PliantModel* model) {
  return model->model->signature().state.size();
}

PliantStatePair PliantModelStatePair(const PliantModel* model, size_t index) {
  const pliant::StatePair& pair = model->model->signature().state[index];
  return {pair.input, pair.output};
}

PliantStatus* PliantStateCreate(const PliantModel* model, const PliantStatePair* pairs,
                                size_t pair_count, PliantState** state) {
  return GuardNew(state, [&]() -> absl::StatusOr<PliantState*> {
    PLIANT_RETURN_IF_ERROR(RequireNonNull({{"model", model}, {"pairs", pairs, pair_count > 0}}));
    std::vector<pliant::StatePair> named(pair_count);
    for (size_t i = 0; i < pair_count; ++i) named[i] = {pairs[i].input, pairs[i].output};
    PLIANT_ASSIGN_OR_RETURN(auto made, pairs == nullptr ? State::Create(*model->model)
                                                        : State::Create(*model->model, named));
    return new PliantState{model->model, std::move(made)};
  });
}

PliantStatus* PliantStateSetTensor(PliantState* state, size_t input, PliantDType dtype,
                                   const int64_t* dims, size_t rank, const void* data,
                                   size_t bytes) {
  return Guard([&] {
    PLIANT_RETURN_IF_ERROR(RequireNonNull({{"state", state}, {"dims", dims, rank > 0}}));
    return state->state->Set(input, {static_cast<pliant::DType>(dtype), {dims, rank}, data, bytes});
  });
}

PliantStatus* PliantStateGetTensor(const PliantState* state, size_t input, PliantTensor** tensor) {
  return GuardNew(tensor, [&]() -> absl::StatusOr<PliantTensor*> {
    PLIANT_RETURN_IF_ERROR(RequireNonNull({{"state", state}}));
    PLIANT_ASSIGN_OR_RETURN(pliant::Tensor copy, state->state->Get(input));
    return const_cast<PliantTensor*>(pliant::c_api::Wrap(new pliant::Tensor(std::move(copy))));
  });
}

PliantStatus* PliantStateCopy(const PliantState* state, PliantState** copy) {
  return GuardNew(copy, [&]() -> absl::StatusOr<PliantState*> {
    PLIANT_RETURN_IF_ERROR(RequireNonNull({{"state", state}}));
    PLIANT_ASSIGN_OR_RETURN(auto made, state->state->Copy());
    return new PliantState{state->model, std::move(made)};
  });
}

PliantStatus* PliantStateLength(const PliantState* state, int64_t* length) {
  return ReadCount(state, &State::Length, length);
}

PliantStatus* PliantStateTruncate(PliantState* state, int64_t length) {
  return Guard([&] {
    PLIANT_RETURN_IF_ERROR(RequireNonNull({{"state", state}}));
    return state->state->Truncate(length);
  });
}

PliantStatus* PliantStateBytes(const PliantState* state, int64_t* bytes) {
  return ReadCount(state, &State::Bytes, bytes);
}

void PliantStateDestroy(PliantState* state) { delete state; }
