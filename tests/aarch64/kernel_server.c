// The AArch64 program that runs a model's kernels for the tests, as protocol.h describes.
//
// usage: kernel_server LIBRARY [FUNCTION...]
#include <dlfcn.h>
#include <err.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/aarch64/protocol.h"

static size_t Page(void) { return (size_t)sysconf(_SC_PAGESIZE); }

// With an inaccessible page on each side.
static char* Map(PliantPlace place) {
  char* guarded =
      mmap(NULL, place.bytes + 2 * Page(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (guarded == MAP_FAILED) err(1, "cannot reserve addresses");
  char* first = guarded + Page();
  if (place.bytes > 0 && mmap(first, place.bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                              PLIANT_MEMORY_DESCRIPTOR, place.file_offset) == MAP_FAILED) {
    err(1, "cannot map a buffer");
  }
  return first + place.start;
}

static void Unmap(char* address, PliantPlace place) {
  munmap(address - place.start - Page(), place.bytes + 2 * Page());
}

static void Receive(void* items, size_t size, size_t count) {
  if (fread(items, size, count, stdin) != count) errx(1, "a request ends early");
}

static PliantReply Run(PliantKernel kernel, PliantRequest request) {
  const int64_t count = request.buffer_count + 1;
  int64_t scalars[request.scalar_count + 1];
  PliantPlace places[count];
  void* addresses[count];
  Receive(scalars, sizeof(scalars[0]), request.scalar_count);
  Receive(places, sizeof(places[0]), count);

  for (int64_t i = 0; i < count; ++i) addresses[i] = Map(places[i]);
  PliantReply reply = {0};
  reply.result = kernel(addresses, scalars, 0, request.work, addresses[count - 1], &reply.fault);
  for (int64_t i = 0; i < count; ++i) Unmap(addresses[i], places[i]);
  return reply;
}

int main(int argc, char** argv) {
  if (argc < 2) errx(2, "usage: kernel_server LIBRARY [FUNCTION...]");
  // A kernel that strays fails its test, and leaves no core file.
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});

  void* library = dlopen(argv[1], RTLD_NOW);
  if (library == NULL) errx(1, "%s", dlerror());
  PliantKernel kernels[argc];
  for (int i = 2; i < argc; ++i) {
    kernels[i - 2] = (PliantKernel)dlsym(library, argv[i]);
    if (kernels[i - 2] == NULL) errx(1, "%s", dlerror());
  }

  PliantRequest request;
  while (fread(&request, sizeof(request), 1, stdin) == 1) {
    const PliantReply reply = Run(kernels[request.function], request);
    if (write(STDIN_FILENO, &reply, sizeof(reply)) != sizeof(reply)) err(1, "cannot reply");
  }
  return 0;
}
