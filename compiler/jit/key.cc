#include "compiler/jit/key.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "compiler/codegen/cpu/levels.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/BLAKE3.h"
#include "shape_analysis/status.h"

namespace pliant::jit {
namespace {

// Each part goes in with its length, so that no two lists of parts run together alike.
class Hash {
 public:
  template <typename... Parts>
  Hash& Add(const Parts&... parts) {
    (AddOne(parts), ...);
    return *this;
  }

  // llvm::toHex would end the process if it found no memory.
  std::string Text() {
    const auto digest = state_.final<kKeyDigits / 2>();
    return absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), digest.size()});
  }

 private:
  void AddOne(const absl::AlphaNum& part) {
    state_.update(absl::StrCat(part.size(), ":"));
    state_.update(llvm::StringRef(part.data(), part.size()));
  }

  llvm::BLAKE3 state_;
};

std::string HashCompiler() {
  Hash hash;
  hash.Add(PLIANT_VERSION, LLVM_VERSION_STRING);
  for (const absl::string_view part : IdentifyBinary(reinterpret_cast<void*>(&HashCompiler))) {
    hash.Add(part);
  }
  return hash.Text();
}

absl::StatusOr<std::string> HashOptions(const CompileOptions& options) {
  // Names every field, so that a new one cannot be forgotten. The last three only look on.
  const auto& [target, library, allow_tf32, cpu_levels, dims, precision, fusion, skip_padding,
               versions, ignore_dim_names, freeze_initializers, join_calls, assume, recompiles,
               operators, source_is_ir, dump_ir, explain, progress] = options;
  std::set<std::string> levels;
  for (const std::string& level : cpu_levels.empty() ? std::vector<std::string>(1) : cpu_levels) {
    PLIANT_ASSIGN_OR_RETURN(const codegen::cpu::Level* found, codegen::cpu::FindLevel(level));
    levels.insert(found->level);
  }
  std::set<std::tuple<std::string, int64_t, int64_t>> ranges;
  for (const auto& [name, min, max] : dims) ranges.emplace(name, min, max);

  Hash hash;
  hash.Add(target, library, allow_tf32, static_cast<int>(precision), static_cast<int>(fusion),
           static_cast<int>(skip_padding), versions, ignore_dim_names, freeze_initializers,
           join_calls, assume, recompiles, source_is_ir, levels.size(), operators.names.size(),
           operators.answers.size());
  for (const std::string& level : levels) hash.Add(level);
  for (const std::string& name : operators.names) hash.Add(name);
  for (const auto& [question, answer] : operators.answers)
    hash.Add(question, answer.status().message(), answer.value_or(""));
  for (const auto& [name, min, max] : ranges) hash.Add(name, min, max);
  return hash.Text();
}

// A piece at a time, so that a hit needs no memory for the weights. False if a read fails.
bool AddContents(Hash& hash, const onnx::ExternalFile& file) {
  constexpr size_t kPieceBytes = 256 << 10;
  std::string piece;
  hash.Add(file.size());
  for (size_t offset = 0; offset < file.size(); offset += kPieceBytes) {
    piece.resize(std::min(kPieceBytes, file.size() - offset));
    if (!file.ReadInto(piece.data(), offset, piece.size()).ok()) return false;
    hash.Add(piece);
  }
  return true;
}

// A file that cannot be opened counts as such: the model compiles if no tensor in use needs it.
// Absent if a file has changed since it was found, or a read fails.
std::optional<std::string> HashExternalData(const onnx::ExternalFiles& files) {
  Hash hash;
  // A file is read once, however many names the model has for it.
  std::map<const onnx::ExternalFile*, size_t> numbers;
  for (const auto& [location, file] : files.by_location()) {
    hash.Add(location, file.ok());
    if (!file.ok()) continue;
    const auto [entry, is_new] = numbers.emplace(file->get(), numbers.size());
    hash.Add(entry->second);
    if (is_new && !AddContents(hash, **file)) return std::nullopt;
  }
  return hash.Text();
}

}  // namespace

absl::StatusOr<Key> Key::Of(onnx::Source& source, const CompileOptions& options) {
  static const std::string* const compiler_hash = new std::string(HashCompiler());
  PLIANT_ASSIGN_OR_RETURN(const std::string options_hash, HashOptions(options));
  for (const std::string& location : onnx::ExternalLocations(source.bytes())) {
    source.external().Find(location).IgnoreError();
  }
  Key key;
  // Nothing is ever stored with an empty hash, since StillCovers is then false.
  key.external_hash_ = HashExternalData(source.external()).value_or("");
  key.fingerprint_ = Hash().Add(source.bytes(), key.external_hash_).Text();
  key.text_ = Hash().Add(*compiler_hash, options_hash, key.fingerprint_).Text();
  return key;
}

Key Key::OfDeviceCode(absl::string_view maker, absl::string_view source) {
  Key key;
  // A release that can read only an older format of file must not keep replacing the entry.
  key.text_ = Hash().Add("device code", proto::kFormatVersion, maker, source).Text();
  return key;
}

bool Key::StillCovers(const onnx::ExternalFiles& files) const {
  // Times show a change that was undone again, and the contents one that left no time. The hash
  // also differs if the importer asked for a file that ExternalLocations had missed.
  return HashExternalData(files) == external_hash_;
}

std::string Key::Seal(const proto::VerifiedFile& file) const {
  const proto::Contents& contents = *file.contents();
  return Hash()
      .Add(text_, contents.program, contents.weights_checksum.value_or(0))
      .Text()
      .substr(0, kSealDigits);
}

}  // namespace pliant::jit
