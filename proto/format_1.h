// Reads the programs of format 1, so that no other code needs to know how that format differs.
#ifndef PLIANT_PROTO_FORMAT_1_H_
#define PLIANT_PROTO_FORMAT_1_H_

#include "absl/status/status.h"
#include "proto/model.pb.h"

namespace pliant::proto {

// Rewrites a program of format 1 in the current format, where library calls have named fields in
// place of a list of scalars. Fails if the program uses what only a later format has, since a
// runtime of format 1 would have misread it. The error says how the file is damaged.
absl::Status UpgradeFormat1(Program& program);

}  // namespace pliant::proto

#endif  // PLIANT_PROTO_FORMAT_1_H_
