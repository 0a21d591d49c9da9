// Uses a symbol that the process has, and that kernel_abi.h does not allow.
#include <unistd.h>

int forbidden(void) { return getpid(); }
