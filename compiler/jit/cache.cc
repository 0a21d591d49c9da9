#include "compiler/jit/cache.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <system_error>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "compiler/jit/file_lock.h"
#include "llvm/Support/MathExtras.h"
#include "shape_analysis/status.h"

namespace pliant::jit {
namespace {

namespace fs = std::filesystem;

// ---- Names

constexpr absl::string_view kPrefix = "pliant-";
constexpr size_t kSideFileDigits = 16;

bool ConsumeHex(absl::string_view& text, size_t digits) {
  if (text.size() < digits || text.find_first_not_of("0123456789abcdef") < digits) return false;
  text.remove_prefix(digits);
  return true;
}

std::string EntryName(absl::string_view key) { return absl::StrCat(kPrefix, key); }
std::string LockName(absl::string_view key) { return absl::StrCat(kPrefix, key, ".lock"); }
std::string DraftName(absl::string_view key, int64_t bytes) {
  return absl::StrCat(kPrefix, key, ".", bytes, ".tmp");
}

struct Name {
  enum Kind { kEntry, kLock, kDraft } kind;
  std::string key;
  int64_t draft_bytes = 0;
};

// Absent if the cache would make nothing of that name.
std::optional<Name> ParseName(absl::string_view text) {
  if (!absl::ConsumePrefix(&text, kPrefix)) return std::nullopt;
  const std::string key(text.substr(0, kKeyDigits));
  if (!ConsumeHex(text, kKeyDigits)) return std::nullopt;
  if (text.empty()) return Name{Name::kEntry, key};
  if (text == ".lock") return Name{Name::kLock, key};
  int64_t bytes = 0;
  if (absl::ConsumePrefix(&text, ".") && absl::ConsumeSuffix(&text, ".tmp") &&
      absl::SimpleAtoi(text, &bytes) && bytes >= 0) {
    return Name{Name::kDraft, key, bytes};
  }
  return std::nullopt;
}

bool IsModelName(absl::string_view name) {
  return ConsumeHex(name, kSealDigits) && name == ".pliant";
}

// The model, and what proto::WriteFile puts beside it.
bool IsPartName(absl::string_view name) {
  if (IsModelName(name)) return true;
  if (absl::ConsumePrefix(&name, kPrefix)) {
    return ConsumeHex(name, kSideFileDigits) && name == ".weights";
  }
  return absl::StartsWith(name, ".pliant-") && absl::EndsWith(name, ".tmp");
}

// ---- The folder of an entry or a draft. Others may be removing it at any time.

std::vector<fs::path> List(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator it(folder, error); !error && it != fs::directory_iterator();
       it.increment(error)) {
    paths.push_back(it->path());
  }
  return paths;
}

std::vector<fs::path> PartsOf(const fs::path& folder) {
  std::error_code ignored;
  if (fs::is_symlink(folder, ignored)) return {};
  std::vector<fs::path> parts = List(folder);
  std::erase_if(parts, [](const fs::path& part) { return !IsPartName(part.filename().native()); });
  return parts;
}

int64_t BytesIn(const fs::path& folder) {
  int64_t bytes = 0;
  for (const fs::path& part : PartsOf(folder)) {
    if (struct stat status = {}; lstat(part.c_str(), &status) == 0) bytes += status.st_size;
  }
  return bytes;
}

void Remove(const fs::path& folder) {
  std::error_code ignored;
  for (const fs::path& part : PartsOf(folder)) fs::remove(part, ignored);
  fs::remove(folder, ignored);
}

// The file system's own clock is too coarse to tell which of two uses came last.
void MarkUsed(const fs::path& folder) {
  std::error_code read_only;
  fs::last_write_time(folder, fs::file_time_type::clock::now(), read_only);
}

// ---- Writing

// At most a page too many.
int64_t BytesNeededFor(const proto::Artifact& artifact) {
  constexpr size_t kFramingBytes = 64;
  return llvm::alignTo(artifact.program.ByteSizeLong() + kFramingBytes, proto::kWeightsAlignment) +
         artifact.weights.size();
}

absl::Status FillDraft(const fs::path& draft, const Key& key, const proto::Artifact& artifact,
                       const proto::WriteOptions& options) {
  const fs::path unsealed = draft / (std::string(kSealDigits, '0') + ".pliant");
  PLIANT_RETURN_IF_ERROR(proto::WriteFile(artifact, unsealed, options));
  PLIANT_ASSIGN_OR_RETURN(
      const proto::VerifiedFile file,
      proto::VerifiedFile::Open(unsealed, {.copy = false, .verify_weights = false}));
  const fs::path sealed = draft / (key.Seal(file) + ".pliant");
  if (rename(unsealed.c_str(), sealed.c_str()) != 0) return SystemError("write", sealed);
  // Whatever the umask, the cache's own folder alone decides who may read, and nobody else writes.
  for (const fs::path& part : PartsOf(draft)) {
    if (chmod(part.c_str(), 0644) != 0) return SystemError("write", part);
  }
  return chmod(draft.c_str(), 0755) == 0 ? absl::OkStatus() : SystemError("write", draft);
}

}  // namespace

absl::StatusOr<Entry> Cache::Find(const Key& key) const {
  const fs::path folder = folder_->path() / EntryName(key.text());
  PLIANT_RETURN_IF_ERROR(RequireTrusted(folder, fs::file_type::directory));
  fs::path model;
  for (const fs::path& part : PartsOf(folder)) {
    PLIANT_RETURN_IF_ERROR(RequireTrusted(part, fs::file_type::regular));
    if (IsModelName(part.filename().native())) model = part;
  }
  if (model.empty()) return absl::NotFoundError("the entry has been evicted");
  PLIANT_ASSIGN_OR_RETURN(proto::VerifiedFile file,
                          proto::VerifiedFile::Open(model, {.copy = false}));
  if (model.stem() != key.Seal(file)) {
    return absl::DataLossError(absl::StrCat("'", model.string(), "' holds another model"));
  }
  MarkUsed(folder);
  return Entry{std::move(file), model, folder_};
}

std::string Cache::LockPath(const Key& key) const { return folder_->path() / LockName(key.text()); }

absl::Status Cache::Store(const Key& key, const proto::Artifact& artifact,
                          const proto::WriteOptions& options) const {
  for (const fs::path& path : List(folder_->path())) {
    const std::optional<Name> name = ParseName(path.filename().native());
    if (name && name->key == key.text() && name->kind != Name::kLock) Remove(path);
  }
  const int64_t bytes = BytesNeededFor(artifact);
  const fs::path draft = folder_->path() / DraftName(key.text(), bytes);
  // The second Trim sees the entries that others finished while the first was counting.
  const absl::Cleanup tidy = [&] {
    Remove(draft);
    Trim(key);
  };
  if (bytes > limit_) {
    return absl::ResourceExhaustedError(
        absl::StrCat("it takes ", bytes, " bytes, but the cache's limit is ", limit_));
  }
  // The room is claimed before it is made, so of two writers at least one counts the other.
  if (mkdir(draft.c_str(), 0700) != 0) return SystemError("write", draft);
  if (!Trim(key)) {
    return absl::ResourceExhaustedError(
        "entries that are being written, or cannot be removed, leave no room within the limit");
  }
  PLIANT_RETURN_IF_ERROR(FillDraft(draft, key, artifact, options));
  const fs::path entry = folder_->path() / EntryName(key.text());
  if (rename(draft.c_str(), entry.c_str()) != 0) return SystemError("write", entry);
  MarkUsed(entry);
  return absl::OkStatus();
}

bool Cache::Trim(const Key& key) const {
  struct Candidate {
    fs::file_time_type used;
    fs::path folder;
    int64_t bytes;
  };
  std::vector<Candidate> candidates;
  int64_t evictable = 0;
  int64_t room = limit_;  // For those. It stops at -1, whatever a name claims.
  for (const fs::path& path : List(folder_->path())) {
    const std::optional<Name> name = ParseName(path.filename().native());
    if (!name) continue;
    if (name->kind != Name::kEntry) {
      // A lock that can be had was left by a killed process. Letting go of it removes it.
      const auto lock = FileLock::Try(folder_->path() / LockName(name->key));
      if (!lock.ok()) {
        room -= std::min(name->draft_bytes, room + 1);
      } else if (name->kind == Name::kDraft) {
        Remove(path);
      }
    } else if (std::error_code ignored;
               name->key == key.text() || fs::last_write_time(path, ignored) >= spares_since_) {
      room -= std::min(BytesIn(path), room + 1);
    } else {
      candidates.push_back({fs::last_write_time(path, ignored), path, BytesIn(path)});
      evictable += candidates.back().bytes;
    }
  }
  if (room < 0) return false;
  std::ranges::sort(candidates, {}, &Candidate::used);
  for (const Candidate& candidate : candidates) {
    if (evictable <= room) break;
    Remove(candidate.folder);
    evictable -= candidate.bytes - BytesIn(candidate.folder);
  }
  return evictable <= room;
}

}  // namespace pliant::jit
