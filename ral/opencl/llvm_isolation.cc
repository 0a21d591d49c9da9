#include "ral/opencl/llvm_isolation.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace pliant::ral::opencl {
namespace {

namespace fs = std::filesystem;

// llvm::raw_ostream::write, which every part and version of LLVM needs.
constexpr char kLlvmSymbol[] = "_ZN4llvm11raw_ostream5writeEPKcm";

std::string Variable(const char* name) {
  const char* value = secure_getenv(name);
  return value == nullptr ? "" : value;
}

std::string LibraryOf(const void* address) {
  Dl_info info;
  return dladdr(address, &info) != 0 && info.dli_fname != nullptr ? info.dli_fname : "";
}

bool ReplacesMalloc() {
  void* libc = dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD);
  return libc == nullptr || dlsym(libc, "calloc") != dlsym(RTLD_DEFAULT, "calloc");
}

void ReadListing(const fs::path& file, std::vector<std::string>& drivers) {
  std::string line;
  std::getline(std::ifstream(file), line);
  absl::StripAsciiWhitespace(&line);
  if (!line.empty()) drivers.push_back(line);
}

void ReadFolder(const fs::path& folder, std::vector<std::string>& drivers) {
  std::error_code error;
  for (fs::directory_iterator next(folder, error), end; next != end; next.increment(error)) {
    if (next->path().extension() == ".icd") ReadListing(next->path(), drivers);
  }
}

}  // namespace

std::vector<std::string> ListedDrivers(const std::string& loader) {
  std::vector<std::string> drivers =
      absl::StrSplit(Variable("OCL_ICD_FILENAMES"), ':', absl::SkipEmpty());
  std::error_code error;
  std::vector<fs::path> folders = {Variable("OPENCL_VENDOR_PATH")};
  if (folders[0].empty()) {
    folders = {"/etc/OpenCL/vendors"};
    const fs::path prefix = fs::canonical(loader, error).parent_path().parent_path();
    if (!error) folders.push_back(prefix / "etc/OpenCL/vendors");
  }
  const fs::path chosen = Variable("OCL_ICD_VENDORS");
  if (chosen.empty()) {
    for (const fs::path& folder : folders) ReadFolder(folder, drivers);
  } else if (fs::is_directory(chosen, error)) {
    ReadFolder(chosen, drivers);
  } else if (chosen.extension() == ".icd") {
    ReadListing(chosen, drivers);
    if (!chosen.has_parent_path()) {
      for (const fs::path& folder : folders) ReadListing(folder / chosen, drivers);
    }
  } else {
    drivers.push_back(chosen);
  }
  return drivers;
}

absl::Status IsolateDrivers(const void* in_loader) {
  const void* llvm = dlsym(RTLD_DEFAULT, kLlvmSymbol);
  if (llvm == nullptr) return absl::OkStatus();
  if (ReplacesMalloc()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "an OpenCL driver cannot be opened safely: ", LibraryOf(llvm),
        " exports LLVM, which clashes with a driver's own, and the two cannot be kept apart in a "
        "program that replaces malloc; hide LLVM's symbols, or use the system's malloc"));
  }
  for (const std::string& driver : ListedDrivers(LibraryOf(in_loader))) {
    // The loader passes over one that does not open, and so does this.
    dlopen(driver.c_str(), RTLD_LAZY | RTLD_LOCAL | RTLD_DEEPBIND);
  }
  return absl::OkStatus();
}

}  // namespace pliant::ral::opencl
