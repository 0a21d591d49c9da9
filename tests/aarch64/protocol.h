// What the tests and kernel_server.c say to each other. Plain C. Both are little-endian.
//
// The server's standard input is a socket. For each PliantRequest, with the scalars and the places
// that follow it, the server runs one kernel and answers with a PliantReply.
#ifndef PLIANT_TESTS_AARCH64_PROTOCOL_H_
#define PLIANT_TESTS_AARCH64_PROTOCOL_H_

#include <stdint.h>

#include "ral/kernel_abi.h"

// The server's descriptor of the file that holds every buffer.
#define PLIANT_MEMORY_DESCRIPTOR 3

typedef struct PliantRequest {
  int64_t function;  // A position among the names on the server's command line
  int64_t work;
  int64_t scalar_count;
  int64_t buffer_count;  // One place more follows, for the scratch.
} PliantRequest;

// Whole pages of that file, and an address in them.
typedef struct PliantPlace {
  int64_t file_offset;
  int64_t bytes;
  int64_t start;  // From the first page
} PliantPlace;

typedef struct PliantReply {
  int64_t result;  // What the kernel returned
  PliantFault fault;
} PliantReply;

#endif  // PLIANT_TESTS_AARCH64_PROTOCOL_H_
