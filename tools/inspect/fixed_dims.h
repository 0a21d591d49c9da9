// The input dims of a compiled model that have a name but can have only one size.
#ifndef PLIANT_TOOLS_INSPECT_FIXED_DIMS_H_
#define PLIANT_TOOLS_INSPECT_FIXED_DIMS_H_

#include <cstdint>
#include <map>
#include <string>

#include "proto/model.pb.h"

namespace pliant::tools {

// The sizes, by name, that checks at the start of a call insist on, as after --dim NAME=N.
// `program` must have been validated.
std::map<std::string, int64_t> FixedDims(const proto::Program& program);

}  // namespace pliant::tools

#endif  // PLIANT_TOOLS_INSPECT_FIXED_DIMS_H_
