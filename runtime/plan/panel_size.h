// How many bytes a packed weight must have.
#ifndef PLIANT_RUNTIME_PLAN_PANEL_SIZE_H_
#define PLIANT_RUNTIME_PLAN_PANEL_SIZE_H_

#include <optional>

#include "proto/model.pb.h"

namespace pliant::runtime {

// Absent if the weight cannot have the layout PANELS_16.
std::optional<int64_t> PanelBytes(const proto::Weight& weight);

}  // namespace pliant::runtime

#endif  // PLIANT_RUNTIME_PLAN_PANEL_SIZE_H_
