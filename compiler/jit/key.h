// What a cache entry is filed under. Hashes are BLAKE3, since models are not trusted.
#ifndef PLIANT_COMPILER_JIT_KEY_H_
#define PLIANT_COMPILER_JIT_KEY_H_

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/compile.h"
#include "compiler/onnx/source.h"
#include "proto/file.h"

namespace pliant::jit {

inline constexpr size_t kKeyDigits = 64;
inline constexpr size_t kSealDigits = 16;

// Covers all that decides what Compile gives, and no path or time.
class Key {
 public:
  // Has `source` find its external data, so that compiling it reads the very files that were
  // hashed. Fails only for a CPU level that Compile would refuse.
  static absl::StatusOr<Key> Of(onnx::Source& source, const CompileOptions& options);

  // For what a GPU's driver, which `maker` describes, compiles from `source`.
  static Key OfDeviceCode(absl::string_view maker, absl::string_view source);

  // In lower-case hexadecimal.
  const std::string& text() const { return text_; }

  // Of the model and its external data alone.
  const std::string& fingerprint() const { return fingerprint_; }

  // After compiling the source: whether this is the key of the external data that it read.
  bool StillCovers(const onnx::ExternalFiles& files) const;

  // Ties `file` to this key, so that another model in its place is noticed.
  std::string Seal(const proto::VerifiedFile& file) const;

 private:
  Key() = default;

  std::string text_;
  std::string fingerprint_;
  std::string external_hash_;
};

// Bytes that identify the loaded program or library that holds `address`: its GNU build id or, if
// it was linked without one, all its code and constants. They are the loaded ones, since the file
// may have been upgraded since. Empty if nothing that is loaded holds `address`.
std::vector<absl::string_view> IdentifyBinary(const void* address);

}  // namespace pliant::jit

#endif  // PLIANT_COMPILER_JIT_KEY_H_
