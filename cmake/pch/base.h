// Precompiled for code that does not use MLIR.
#ifndef PLIANT_CMAKE_PCH_BASE_H_
#define PLIANT_CMAKE_PCH_BASE_H_

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <sstream>
#include <string>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/types/span.h"
#include "google/protobuf/message_lite.h"
#include "google/protobuf/repeated_field.h"

#endif  // PLIANT_CMAKE_PCH_BASE_H_
