// `~` in the name of a folder that Pliant creates. No shell has expanded one that comes from a
// program, from a quoted variable or from `--flag=~/name`.
#ifndef PLIANT_COMPILER_HOME_FOLDER_H_
#define PLIANT_COMPILER_HOME_FOLDER_H_

#include <string>

#include "absl/status/statusor.h"

namespace pliant {

// Replaces a first part `~` by $HOME, and `~NAME` by the home of that user. Fails if that is no
// folder, so the result never begins with `~`.
absl::StatusOr<std::string> ExpandHome(const std::string& path);

}  // namespace pliant

#endif  // PLIANT_COMPILER_HOME_FOLDER_H_
