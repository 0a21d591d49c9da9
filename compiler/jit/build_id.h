// Tells one build of the compiler from every other.
#ifndef PLIANT_COMPILER_JIT_BUILD_ID_H_
#define PLIANT_COMPILER_JIT_BUILD_ID_H_

#include <vector>

#include "absl/strings/string_view.h"

namespace pliant::jit {

// Bytes that identify the loaded program or library that holds `address`: its GNU build id or, if
// it was linked without one, all its code and constants. They are the loaded ones, since the file
// may have been upgraded since. Empty if nothing that is loaded holds `address`.
std::vector<absl::string_view> IdentifyBinary(const void* address);

}  // namespace pliant::jit

#endif  // PLIANT_COMPILER_JIT_BUILD_ID_H_
