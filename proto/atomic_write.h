// Writing a file so that nobody ever sees a part of it.
#ifndef PLIANT_PROTO_ATOMIC_WRITE_H_
#define PLIANT_PROTO_ATOMIC_WRITE_H_

#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace pliant::proto {

// Writes `pieces`, one after another, to a temporary file beside `path`, flushes it to the disk and
// renames it to `path`. A failure leaves `path` as it was, and no other file. A symbolic link is
// followed, and a device or pipe, such as /dev/null, is written to and not replaced.
absl::Status WriteAtomically(const std::string& path, absl::Span<const absl::string_view> pieces);

inline absl::Status WriteAtomically(const std::string& path, absl::string_view contents) {
  return WriteAtomically(path, absl::MakeConstSpan(&contents, 1));
}

// Writes all of `pieces` to `fd`. Returns 0 or the errno. Here and above, a closed pipe or the file
// size limit gives an error and no signal, which would kill the host program.
int WriteAll(int fd, absl::Span<const absl::string_view> pieces);

}  // namespace pliant::proto

#endif  // PLIANT_PROTO_ATOMIC_WRITE_H_
