// The C API's statuses, and the library's version.

#include <new>
#include <string>

#include "llvm/Support/JSON.h"
#include "pliant/runtime.h"

struct PliantStatus {
  PliantCode code;
  std::string message;
};

namespace {

// For when there is no memory to report an error with. The message is short enough to need none.
PliantStatus out_of_memory = {PLIANT_RESOURCE_EXHAUSTED, "out of memory"};

}  // namespace

const char* PliantVersion() { return PLIANT_VERSION; }

PliantStatus* PliantStatusCreate(PliantCode code, const char* message) {
  if (code == PLIANT_OK) return nullptr;
  try {
    // A path or a caller's name for an input may be any bytes.
    return new PliantStatus{code, llvm::json::fixUTF8(message == nullptr ? "" : message)};
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  }
}

PliantCode PliantStatusCode(const PliantStatus* status) {
  return status == nullptr ? PLIANT_OK : status->code;
}

const char* PliantStatusMessage(const PliantStatus* status) {
  return status == nullptr ? "" : status->message.c_str();
}

void PliantStatusDestroy(PliantStatus* status) {
  if (status != &out_of_memory) delete status;
}
