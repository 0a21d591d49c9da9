// Tells one build of the compiler from every other.
#include <elf.h>
#include <link.h>

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "absl/types/span.h"
#include "compiler/jit/key.h"
#include "llvm/Support/MathExtras.h"

namespace pliant::jit {
namespace {

struct Binary {
  uintptr_t base = 0;
  absl::Span<const ElfW(Phdr)> segments;

  bool Holds(uintptr_t address) const {
    return std::ranges::any_of(segments, [&](const ElfW(Phdr) & segment) {
      return segment.p_type == PT_LOAD && address - (base + segment.p_vaddr) < segment.p_memsz;
    });
  }

  absl::string_view BytesOf(const ElfW(Phdr) & segment) const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
    return {reinterpret_cast<const char*>(base + segment.p_vaddr), segment.p_filesz};
  }
};

Binary BinaryThatHolds(const void* address) {
  struct Search {
    uintptr_t address;
    Binary found;
  } search = {reinterpret_cast<uintptr_t>(address)};
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* context) {
        Search& search = *static_cast<Search*>(context);
        const Binary binary = {info->dlpi_addr, {info->dlpi_phdr, info->dlpi_phnum}};
        if (!binary.Holds(search.address)) return 0;
        search.found = binary;
        return 1;
      },
      &search);
  return search.found;
}

absl::string_view BuildIdAmong(absl::string_view notes, size_t alignment) {
  constexpr absl::string_view kOwner(ELF_NOTE_GNU, sizeof ELF_NOTE_GNU);
  ElfW(Nhdr) note = {};
  while (notes.size() >= sizeof note) {
    std::memcpy(&note, notes.data(), sizeof note);
    const size_t start = llvm::alignTo(sizeof note + note.n_namesz, alignment);
    if (start + note.n_descsz > notes.size()) break;
    if (note.n_type == NT_GNU_BUILD_ID && notes.substr(sizeof note, note.n_namesz) == kOwner) {
      return notes.substr(start, note.n_descsz);
    }
    notes = absl::ClippedSubstr(notes, llvm::alignTo(start + note.n_descsz, alignment));
  }
  return {};
}

}  // namespace

std::vector<absl::string_view> IdentifyBinary(const void* address) {
  const Binary binary = BinaryThatHolds(address);
  std::vector<absl::string_view> read_only;
  for (const ElfW(Phdr) & segment : binary.segments) {
    if (segment.p_type == PT_NOTE) {
      const absl::string_view id =
          BuildIdAmong(binary.BytesOf(segment), std::max<size_t>(segment.p_align, 4));
      if (!id.empty()) return {id};
    } else if (segment.p_type == PT_LOAD && (segment.p_flags & (PF_R | PF_W)) == PF_R) {
      read_only.push_back(binary.BytesOf(segment));
    }
  }
  return read_only;
}

}  // namespace pliant::jit
